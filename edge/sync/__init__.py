"""Copy a store to or from a directory or an S3 bucket."""
