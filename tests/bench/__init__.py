"""The benchmark. Each file in scenarios/ lists its rows as SCENARIOS; scenario.py says what a row can ask."""
