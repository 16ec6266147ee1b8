"""The arguments of `gatehouse status`."""


def status() -> None:
    raise NotImplementedError
