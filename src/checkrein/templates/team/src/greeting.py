"""A stand-in for your application."""


def greet(name: str) -> str:
    return f"Hello, {name}!"
