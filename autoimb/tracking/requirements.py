"""A model's library versions as pip requirements, for requirements.txt and for MLflow."""


def format_requirements(versions: dict[str, str]) -> list[str]:
    """Replaces xgboost-cpu by xgboost, since it would overwrite an installed xgboost."""
    return [
        f"{name.replace('xgboost-cpu', 'xgboost')}=={version}"
        for name, version in versions.items()
        if name != "python" and (name != "xgboost-cpu" or "xgboost" not in versions)
    ]
