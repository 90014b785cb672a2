"""Agency indices and zones, each a pure function over crack chunks with its constants in constants.yaml."""
