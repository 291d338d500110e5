"""Which page of the attention cache holds which tokens. No tensors here.

Pages form a tree: a path from the root spells a token sequence, so sequences that start alike
share pages. A page that nobody uses keeps its contents until its room is needed.
"""

from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

PAGE = 32
"""Tokens a page."""


@dataclass(eq=False, slots=True)
class Page:
    number: int
    parent: "Page | None" = None
    tokens: list[int] = field(default_factory=list)
    children: list["Page"] = field(default_factory=list)
    users: int = 0


def common_prefix(first: Sequence[int], second: Sequence[int]) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((i for i, (a, b) in pairs if a != b), min(len(first), len(second)))


def pages_for(tokens: int) -> int:
    return -(-tokens // PAGE)


class PageTree:
    def __init__(self, size: int, fill: Callable[[int, int | None], None]) -> None:
        """`fill(page, source)` starts a page as a copy of another, or blank."""
        self._fill = fill
        self._root = Page(-1)
        self._blank = list(reversed(range(size)))
        self._idle: OrderedDict[Page, None] = OrderedDict()

    @property
    def available(self) -> int:
        return len(self._blank) + len(self._idle)

    def claim(self, tokens: Sequence[int], spare: int) -> list[Page] | None:
        """Pages for `tokens`, holding all that is known of them; None if `spare` would not remain.

        The last token is always left to be read, because its logits are wanted.
        """
        path, source, known = self._match(tokens[:-1])
        wanted = pages_for(len(tokens)) - len(path)
        if wanted + sum(page.users == 0 for page in path) + spare > self.available:
            return None
        for page in path:
            page.users += 1
            self._idle.pop(page, None)
        if source is not None:
            self._append(path, source.number).tokens = source.tokens[:known]
        self.extend(path, len(tokens))
        return path

    def extend(self, path: list[Page], length: int) -> bool:
        """Make room for `length` tokens in all, if there is any."""
        wanted = pages_for(length) - len(path)
        if wanted > self.available:
            return False
        for _ in range(wanted):
            self._append(path, None)
        return True

    def release(self, path: list[Page]) -> None:
        # From the end, so that a page is never evicted before its children.
        for page in reversed(path):
            page.users -= 1
            if page.users == 0:
                self._idle[page] = None

    def _match(self, tokens: Sequence[int]) -> tuple[list[Page], Page | None, int]:
        """The longest run of full pages, then the page that shares most of what follows."""
        parents, start = [self._root], 0
        while True:
            wanted = list(tokens[start : start + PAGE])
            children = [child for parent in parents for child in parent.children]
            # Chains that ran side by side may have written the same page twice.
            full = [child for child in children if len(wanted) == PAGE and child.tokens == wanted]
            if not full:
                break
            parents, start = full, start + PAGE
        source = max(children, key=lambda page: common_prefix(page.tokens, wanted), default=None)
        known = common_prefix(source.tokens, wanted) if source else 0
        path, page = [], parents[0]
        while page.parent is not None:
            path.append(page)
            page = page.parent
        return path[::-1], source if known else None, known

    def _append(self, path: list[Page], source: int | None) -> Page:
        number = self._blank.pop() if self._blank else self._evict()
        parent = path[-1] if path else self._root
        page = Page(number, parent, users=1)
        parent.children.append(page)
        path.append(page)
        self._fill(number, source)
        return page

    def _evict(self) -> int:
        page, _ = self._idle.popitem(last=False)
        assert page.parent is not None
        page.parent.children.remove(page)
        return page.number
