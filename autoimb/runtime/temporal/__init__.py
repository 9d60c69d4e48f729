"""Features from each entity's earlier events.

An *event* is a timestamped row, and a *tick* the integer unit of its time. A window sums the
*amounts* of its events: counts, outcomes (encoded labels) and numbers, all as integers.
"""
