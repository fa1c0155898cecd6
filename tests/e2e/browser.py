"""Drives a headless Chromium that can reach nothing but loopback."""

import json
import os
import shutil

from harness import TIMEOUT_S, wait_for

# A name of another site that leads to this machine, as after DNS rebinding.
OTHER_SITE = "other.test"

_FLAGS = [
    "--headless",
    # The sandbox cannot start as root or in a container, and only our own pages are opened.
    "--no-sandbox",
    "--disable-dev-shm-usage",
    "--disable-gpu",
    "--window-size=1280,900",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    f"--host-resolver-rules=MAP {OTHER_SITE} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


class Browser:
    def __init__(self):
        # Selenium must not look for a driver on the internet, nor send statistics.
        os.environ.update(SE_OFFLINE="true", SE_AVOID_STATS="true")
        os.environ["no_proxy"] = "localhost,127.0.0.1," + os.environ.get("no_proxy", "")
        # Imported here, so that the other suites need not install it.
        from selenium import webdriver

        self._webdriver = webdriver
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium")
        for flag in _FLAGS:
            options.add_argument(flag)
        options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
        service = webdriver.ChromeService(shutil.which("chromedriver"))
        self.driver = webdriver.Chrome(options, service)
        self.driver.set_script_timeout(TIMEOUT_S)

    def open(self, url):
        """Also forgets what earlier pages logged and asked for."""
        self.driver.get("about:blank")
        self.errors()
        self.requests()
        self.driver.get(url)

    def run(self, script, *arguments):
        return self.driver.execute_script(script, *arguments)

    def texts(self, selector):
        """What a reader sees in each element that matches."""
        script = "return [...document.querySelectorAll(arguments[0])].map((e) => e.innerText)"
        return self.run(script, selector)

    def labels(self, selector):
        """What a screen reader says of each element that matches."""
        script = "return [...document.querySelectorAll(arguments[0])].map((e) => e.ariaLabel)"
        return self.run(script, selector)

    def wait_for_text(self, selector, text):
        def find():
            return next((found for found in self.texts(selector) if text in found), None)

        try:
            return wait_for(find, f"{text!r} in {selector}")
        except AssertionError:
            print(*self.texts("body"), self.errors())
            raise

    def click(self, selector):
        wait_for(lambda: self.texts(selector), selector)
        self.driver.find_element("css selector", selector).click()

    def press(self, *keys):
        """Each is the name of a key, such as TAB, or else text to type."""
        codes = (getattr(self._webdriver.Keys, key, key) for key in keys)
        self._webdriver.ActionChains(self.driver, duration=0).send_keys(*codes).perform()

    def tab_to(self, selector):
        for _ in range(60):
            if self.run("return document.activeElement.matches(arguments[0])", selector):
                return
            self.press("TAB")
        raise AssertionError(f"Tab does not reach {selector}")

    def prefer(self, scheme):
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})

    def errors(self):
        """The script's errors and the security policy's refusals since the last call."""
        entries = self.driver.get_log("browser")
        return [
            e["message"] for e in entries if e["level"] == "SEVERE" and e["source"] != "network"
        ]

    def requests(self):
        """The URLs that were asked for since the last call."""
        events = (json.loads(e["message"])["message"] for e in self.driver.get_log("performance"))
        sent = (e["params"] for e in events if e["method"] == "Network.requestWillBeSent")
        return {url for params in sent if not (url := params["request"]["url"]).startswith("data:")}
