"""One explorer and one self-check in Firefox, driven over WebDriver BiDi."""

import json
import re
import shutil
import subprocess
import time
from itertools import count

import pytest
import websocket

from pkteach import explorers
from pkteach.questions import Mistake, Numeric, self_check
from pkteach.site.server import serve_directory
from tests.book.explorer_driver import find_explorer_page

pytestmark = pytest.mark.slow
ENTER, ARROW_RIGHT = "\ue007", "\ue014"


class Firefox:
    """The few commands that these tests need. Playwright drives only its own build of Firefox."""

    def __init__(self, socket):
        self.socket, self.ids = socket, count()
        self.call("session.new", capabilities={})
        # The first tab leaves the focus in the address bar.
        self.tab = self.call("browsingContext.create", type="tab")["context"]

    def call(self, method, **params):
        self.socket.send(json.dumps({"id": next(self.ids), "method": method, "params": params}))
        reply = json.loads(self.socket.recv())
        assert reply["type"] == "success", reply
        return reply["result"]

    def open(self, url):
        self.call("browsingContext.navigate", context=self.tab, url=url, wait="complete")

    def evaluate(self, expression):
        target = {"context": self.tab}
        evaluation = self.call(
            "script.evaluate", expression=expression, target=target, awaitPromise=True
        )
        assert evaluation["type"] == "success", evaluation
        return evaluation["result"].get("value")

    def wait_for_text(self, selector):
        """Wait until the first match of ``selector`` has text, and return it."""
        deadline = time.monotonic() + 180
        while not (text := self.evaluate(f"document.querySelector({selector!r})?.innerText")):
            assert time.monotonic() < deadline, f"nothing in {selector}"
            time.sleep(0.2)
        return text

    def type(self, selector, keys):
        self.evaluate(f"document.querySelector({selector!r}).focus()")
        key_events = [
            {"type": event_type, "value": key}
            for key in keys
            for event_type in ("keyDown", "keyUp")
        ]
        actions = [{"type": "key", "id": "keyboard", "actions": key_events}]
        self.call("input.performActions", context=self.tab, actions=actions)


@pytest.fixture
def firefox(tmp_path):
    firefox_executable = shutil.which("firefox-esr") or shutil.which("firefox")
    assert firefox_executable, "there is no Firefox: run `make firefox`"
    command = [firefox_executable, "--headless", "--no-remote", "--profile", tmp_path]
    command += ["--remote-debugging-port=0", "about:blank"]
    log_path = tmp_path / "log.txt"
    with log_path.open("w") as output, subprocess.Popen(command, stderr=output) as process:
        try:
            while not (
                listening_url_match := re.search(r"listening on (ws://\S+)\n", log_path.read_text())
            ):
                assert process.poll() is None, log_path.read_text()
                time.sleep(0.2)
            socket = websocket.create_connection(
                f"{listening_url_match[1]}/session", 120, suppress_origin=True
            )
            yield Firefox(socket)
            socket.close()
        finally:
            process.terminate()


def test_firefox_explorer_matches_native_frame(firefox, site_url):
    explorer = explorers.load("selection")
    slider, guide = explorer.controls[0], explorer.guides[0]
    firefox.open(site_url + find_explorer_page("selection"))
    firefox.wait_for_text("#explorer-selection[data-state]")
    firefox.type("#explorer-selection .pk-preset", ENTER)
    firefox.type("#explorer-selection [role=slider]", ARROW_RIGHT)
    caption = firefox.wait_for_text('#explorer-selection[data-state="done"] .pk-text')
    *_, frame = explorer.iter_frames(
        {**guide.settings, slider.name: slider.default + slider.step}, 640
    )
    assert caption.split() == frame.text.split()
    assert "Selected" in firefox.wait_for_text("#explorer-selection .pk-view")


def test_firefox_self_check_judges_answer(firefox, tmp_path):
    question = Numeric("How many?", 6400, 1, (Mistake("halved", 3200, "Count both arms."),))
    html = f'<!doctype html><meta charset="utf-8">{self_check(question)._repr_html_()}'
    (tmp_path / "check.html").write_text(html, encoding="utf-8")
    with serve_directory(tmp_path) as root:
        for answer_text, reply in ("3200", "Not yet. Count both arms."), ("6,400", "Correct."):
            firefox.open(f"{root}check.html")
            firefox.type("form input", answer_text + ENTER)
            assert firefox.wait_for_text("form [role=status]").startswith(reply)
