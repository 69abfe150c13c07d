"""Comparing Python with its copy in a bundle."""

import ast


def code_of(source):
    """All but its comments and docstrings, with the numbers of its lines."""
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(body := getattr(node, "body", None), list):
            node.body = [
                x for x in body if not (isinstance(x, ast.Expr) and isinstance(x.value, ast.Constant))
            ]
    return ast.dump(tree), [node.lineno for node in ast.walk(tree) if isinstance(node, ast.stmt)]
