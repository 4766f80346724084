from tests.support.broker import kafka  # noqa: F401
