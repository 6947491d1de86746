"""Collections that read an item from disk each time it is asked for."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

Item = TypeVar("Item")


class LazySequence(Sequence[Any]):
    """A list whose item at each position is `read(source)`, or None where there is no source."""

    def __init__(self, sources: Sequence[Item | None], read: Callable[[Item], Any]) -> None:
        self._sources: Sequence[Any] = sources
        self._read: Callable[[Any], Any] = read

    def __len__(self) -> int:
        return len(self._sources)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return LazySequence(self._sources[index], self._read)
        source = self._sources[index]
        return self._read(source) if source else None


class LazyMapping(Mapping[str, Item]):
    """A dict whose value for each name is `read(name)`."""

    def __init__(self, names: Sequence[str], read: Callable[[str], Item]) -> None:
        self._names = names
        self._read = read

    def __len__(self) -> int:
        return len(self._names)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __getitem__(self, name: str) -> Item:
        if name not in self._names:
            raise KeyError(f"{name} (this case has: {', '.join(self._names) or 'none'})")
        return self._read(name)
