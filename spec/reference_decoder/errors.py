"""README.md: the three ways to reject a file."""


class Rejected(Exception):
    pass


class Corrupt(Rejected):
    """The file breaks a rule of the specification."""


class Unsupported(Rejected):
    """The file needs something that a later version may define."""


class Limit(Rejected):
    """The file is past a limit of the format or of this reader."""


def require(condition: object, problem: str, error: type[Rejected] = Corrupt) -> None:
    if not condition:
        raise error(problem)
