"""OpenAPI schemas, and how the API server applies them to custom resources."""
