"""What the API server checks in Go code, beyond the OpenAPI, for its own kinds."""
