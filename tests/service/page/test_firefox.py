"""The main path in Firefox, driven by its own Marionette protocol.

Playwright needs a patched Firefox, or commands that the ESR release lacks.
"""

import json
import subprocess

import pandas as pd
import pytest
from browsers import PATIENCE_MS, find_browser
from page_models import customers
from servers import connect, wait_until

# Firefox calls home by itself. Without name lookups, it reaches only the test's own address.
PREFERENCES = {
    "network.dns.disabled": True,
    "network.trr.mode": 5,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "marionette.port": 0,
    "browser.download.folderList": 2,  # the folder in browser.download.dir
}


class Firefox:
    """Each message is JSON, after its length and a colon."""

    def __init__(self, stream):
        self._stream = stream
        self._receive()  # the greeting
        self.send("NewSession")
        self.send("SetTimeouts", implicit=PATIENCE_MS)

    def _receive(self):
        length = b""
        while (byte := self._stream.read(1)).isdigit():
            length += byte
        return json.loads(self._stream.read(int(length)))

    def send(self, command, **parameters):
        message = json.dumps([0, 0, f"WebDriver:{command}", parameters]).encode()
        self._stream.write(b"%d:%b" % (len(message), message))
        self._stream.flush()
        _, _, error, result = self._receive()
        assert error is None, error
        return result

    def act(self, command, xpath, **parameters):
        [element] = self.send("FindElement", using="xpath", value=xpath)["value"].values()
        self.send(command, id=element, **parameters)

    def click(self, text):
        self.act("ElementClick", f"//*[self::a or self::button][.='{text}']")

    def wait_for(self, selector, text=""):
        script = "return document.querySelector(arguments[0])?.textContent.includes(arguments[1])"
        wait_until(
            lambda: self.send("ExecuteScript", script=script, args=[selector, text])["value"],
            f"{text!r} in {selector}",
            PATIENCE_MS / 1000,
        )


@pytest.fixture
def firefox(tmp_path):
    """It saves downloads in `tmp_path`."""
    program, profile = find_browser("firefox-esr", "firefox"), tmp_path / "profile"
    profile.mkdir()
    settings = PREFERENCES | {"browser.download.dir": str(tmp_path)}
    lines = [f'user_pref("{name}", {json.dumps(value)});' for name, value in settings.items()]
    (profile / "user.js").write_text("\n".join(lines))
    announced = profile / "MarionetteActivePort"
    command = [program, "--headless", "--marionette", "--no-remote", "--profile", profile]
    with subprocess.Popen(command) as process:
        try:
            port = wait_until(lambda: announced.exists() and announced.read_text(), "Firefox")
            with connect(int(port)) as connection, connection.makefile("rwb") as stream:
                yield Firefox(stream)
        finally:
            process.terminate()


def test_the_form_a_file_and_its_evaluation_work_in_firefox(firefox, server, tmp_path):
    rows, file = customers(60, seed=5), tmp_path / "rows.csv"
    rows.to_csv(file, index=False)
    firefox.send("Navigate", url=f"{server.url}/ui")
    firefox.wait_for("#one-result .headline", "Yes")
    months = "//label[.='months']/../input"
    firefox.act("ElementClear", months)
    firefox.act("ElementSendKeys", months, text="70")
    firefox.wait_for("#one-result .contributions", "months 70")
    firefox.wait_for("#one-result .headline", "No")
    firefox.wait_for("#one-result .chart .point:nth-child(100)")

    firefox.click("Many rows")
    firefox.act("ElementSendKeys", "//*[@id='many-upload']//*[@type='file']", text=str(file))
    firefox.click("Next")
    firefox.click("Row 12")
    firefox.wait_for("#many-result .cells", "C-00011")
    firefox.click("Download CSV")
    saved = tmp_path / "rows-churn-1.csv"
    wait_until(lambda: saved.exists() and saved.stat().st_size, "the download")
    assert list(pd.read_csv(saved).customer) == list(rows.customer)

    firefox.click("Evaluate")
    firefox.act("ElementSendKeys", "//*[@id='evaluate-upload']//*[@type='file']", text=str(file))
    firefox.wait_for(".verdict", "60 rows")
    firefox.wait_for(".verdict .main-svg")
