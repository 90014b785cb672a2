"""Readers and writers for the label formats of common annotation tools."""
