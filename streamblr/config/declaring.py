"""How an option is declared: its default, its rule and its help, in one place.

Python's signature and docstring, the flags and the TOML keys are all made from the declarations.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar, NamedTuple, Self

import msgspec

from .._errors import OptionError


class Rule(NamedTuple):
    """`check` gets an option's name and any value. It returns the value as it is kept, or raises
    `OptionError`. The command line reads the option's flag as a `flag_type`."""

    check: Callable[[str, Any], Any]
    flag_type: Any = str


class Option(NamedTuple):
    rule: Rule
    help: str  # a template for `Phrase`
    default: Any = None
    flag: str | None = None  # where that is not its name
    group: str = ""  # its heading in --help. A command takes whole groups


def in_group(group: str) -> Callable[..., Any]:
    """The function that declares this group's options."""

    def declare(rule: Rule, help: str, default: Any = None, flag: str | None = None) -> Any:
        return Option(rule, help, default, flag, group)

    return declare


class _Declaring(msgspec.StructMeta):
    def __new__(cls, name: str, bases: Any, namespace: dict[str, Any], **config: Any) -> Any:
        options = {
            field: option for field, option in namespace.items() if isinstance(option, Option)
        }
        defaults = {field: option.default for field, option in options.items()}
        namespace = namespace | defaults | {"declared": options}
        return super().__new__(cls, name, bases, namespace, **config)


class Config(msgspec.Struct, metaclass=_Declaring, frozen=True):
    """Options that have been checked. A field that is itself a `Config` is a section, whose
    options are given by their own names, beside the others."""

    declared: ClassVar[dict[str, Option]]

    @classmethod
    def options(cls) -> dict[str, Option]:
        """Its own and its sections', by name."""
        inner = (section.options().items() for _, section in cls()._sections())
        return cls.declared | {name: option for items in inner for name, option in items}

    def _sections(self) -> Iterator[tuple[str, Config]]:
        fields = (name for name in self.__struct_fields__ if name not in self.declared)
        return (
            (name, inner) for name in fields if isinstance(inner := getattr(self, name), Config)
        )

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        return cls().changed(given)

    def changed(self, given: Mapping[str, Any]) -> Self:
        """With these options. One that is None has its default, and other names are ignored."""
        given = self._with_implied(dict(given))
        changes = {name: section.changed(given) for name, section in self._sections()}
        for name, option in self.declared.items():
            if name in given:
                value = given[name]
                changes[name] = option.default if value is None else option.rule.check(name, value)
        config = msgspec.structs.replace(self, **changes)
        config._check()
        return config

    def _with_implied(self, given: dict[str, Any]) -> dict[str, Any]:
        return given

    def _check(self) -> None:
        """The rules that concern several options."""

    def require(self, *names: str) -> None:
        for name in (name for name in names if not getattr(self, name)):
            raise OptionError(name, "is needed")

    def differences(self, other: Self) -> list[str]:
        return [name for name in self.declared if getattr(self, name) != getattr(other, name)]
