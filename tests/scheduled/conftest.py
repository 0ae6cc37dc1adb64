from tests.commands.conftest import bia, project

__all__ = ["bia", "project"]
