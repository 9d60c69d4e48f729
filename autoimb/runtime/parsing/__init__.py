"""Parsing raw cells by the column types that were fixed at fit."""
