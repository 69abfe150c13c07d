"""`job/`: jobs and runtimes that the cluster admits, and that then don't run as meant."""


def count_of(number: int, noun: str) -> str:
    """`1 GPU`, `8 GPUs`, `2 processes`."""
    plural = f"{noun}es" if noun.endswith("s") else f"{noun}s"
    return f"{number} {noun if number == 1 else plural}"
