# Where autoimb logs its runs. It reads this file from the folder that it is run in.
# Flags and MLflow's own environment variables take precedence over it.
tracking_uri: sqlite:///mlflow.db
experiment: autoimb
# Where a new experiment keeps its models and reports; by default ./mlruns.
# artifact_location: s3://bucket/autoimb
# Where --register puts models; by default the same store.
# registry_uri: http://registry:5000
