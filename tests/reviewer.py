"""A reviewer who opens a book from disk in Chromium, with the network off."""

import shutil
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote, urlsplit
from urllib.request import url2pathname

import pytest

DESK = {"viewport": {"width": 1280, "height": 900}, "color_scheme": "light"}
PHONE = {"viewport": {"width": 360, "height": 740}, "color_scheme": "dark", "is_mobile": True}
SURVEY = """async () => {
  await window.MathJax?.startup?.promise;
  const all = (selector) => [...document.querySelectorAll(selector)];
  const decodes = (source) => Object.assign(new Image(), { src: source }).decode();
  const sources = [...all("img").map((i) => i.src), ...all("image").map((i) => i.href.baseVal)];
  const decoded = await Promise.allSettled(sources.map(decodes));
  const excess = document.documentElement.scrollWidth - document.documentElement.clientWidth;
  return {
    links: all("a[href]").map((a) => a.href),
    ids: all("[id]").map((element) => element.id),
    faults: [
      ...sources.filter((_, i) => decoded[i].reason).map((s) => `missing image ${s.slice(0, 200)}`),
      ...all(".math").filter((m) => !m.querySelector("mjx-math") || m.querySelector("mjx-merror"))
        .map((m) => `maths not drawn ${m.textContent}`),
      ...(excess > 0 ? [`too wide by ${excess} pixels`] : []),
    ],
  };
}"""


@contextmanager
def chromium():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        pytest.skip("Chromium is not on PATH")
    api = pytest.importorskip("playwright.sync_api")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


class Reviewer:
    """One window on a book. Whatever goes wrong in it is added to `faults`."""

    def __init__(self, browser, html, screen):
        self.html, self.faults = html, []
        self.page = page = browser.new_context(offline=True, **screen).new_page()
        page.set_default_timeout(30_000)
        page.on("console", lambda said: said.type == "error" and self.note(f"console {said.text}"))
        page.on("pageerror", lambda error: self.note(f"console {error}"))
        page.on("request", self._requested)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.page.context.close()

    def note(self, fault):
        self.faults.append(f"{self.page.url.rpartition('/')[2]}: {fault}")

    def _requested(self, request):
        if not request.url.startswith((f"{self.html.as_uri()}/", "data:")):
            self.note(f"outside request {request.url}")

    def open(self, name):
        self.page.goto((self.html / name).as_uri())
        return self.page

    def read(self, names):
        """Look at each of these pages, and follow every link within the book."""
        seen = {}
        for name in names:
            seen[self.html / name] = found = self.open(name).evaluate(SURVEY)
            for fault in found["faults"]:
                self.note(fault)
        for path, found in seen.items():
            for link in map(urlsplit, set(found["links"])):
                target = Path(url2pathname(link.path))
                arrives = target.is_relative_to(self.html) and target.is_file()
                if link.fragment and target in seen:
                    arrives = unquote(link.fragment) in seen[target]["ids"]
                if link.scheme == "file" and not arrives:
                    self.faults.append(f"{path.name}: broken link {link.geturl()}")
        return self.faults
