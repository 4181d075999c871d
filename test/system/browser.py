"""Headless Chromium, driven with a real mouse and keyboard."""
import os
import shutil

from selenium import webdriver
from selenium.webdriver import ActionChains
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By

import harness

FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
         "--disable-background-networking", "--disable-component-update", "--disable-dev-shm-usage",
         "--disable-smooth-scrolling", "--window-size=1360,1000"]
FLAME_ROW_HEIGHT = 20


class Browser:
    def __init__(self):
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium")
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        for flag in FLAGS + ["--no-sandbox"] * (os.geteuid() == 0):
            options.add_argument(flag)
        self.driver = webdriver.Chrome(service=Service(shutil.which("chromedriver")),
                                       options=options)
        self.run = self.driver.execute_script

    def close(self):
        self.driver.quit()

    def open(self, path):
        self.driver.get(path.as_uri())
        if path.suffix == ".html":
            harness.wait_until(lambda: self.text("#status") != "Loading…", "the page is drawn")
            assert self.text("#status") == ""
        return self

    def complaints(self):
        """What the console has shown since the last call: errors, and loads that were refused."""
        return [entry["message"] for entry in self.driver.get_log("browser")]

    def find(self, selector):
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def text(self, selector):
        return self.run("return document.querySelector(arguments[0]).textContent", selector)

    def texts(self, selector):
        return self.run("return [...document.querySelectorAll(arguments[0])]"
                        ".map((found) => found.textContent)", selector)

    def table(self, name):
        """The visible rows of a table, each as a dictionary by heading."""
        headings, *rows = self.run(
            "return [...document.querySelectorAll(arguments[0])]"
            ".map((row) => [...row.cells].map((cell) => cell.textContent))",
            f"#{name} thead tr, #{name} tbody tr")
        return [dict(zip(headings, row)) for row in rows]

    def reveal(self, element):
        self.run("arguments[0].scrollIntoView({block: 'center'})", element)
        return element

    def click(self, selector, text=None):
        index = 0 if text is None else self.texts(selector).index(text)
        self.reveal(self.driver.find_elements(By.CSS_SELECTOR, selector)[index]).click()

    def point(self, selector, across, y):
        """Moves the mouse `across` an element, from 0 to 1, and `y` pixels below its top."""
        left, top, width = self.run(
            "const target = document.querySelector(arguments[0]);"
            "scrollBy(0, target.getBoundingClientRect().top + arguments[1] - innerHeight / 2);"
            "const box = target.getBoundingClientRect(); return [box.left, box.top, box.width]",
            selector, y)
        actions = ActionChains(self.driver, duration=0)
        actions.w3c_actions.pointer_action.move_to_location(round(left + across * width),
                                                            round(top + y))
        return actions

    def point_at_flame(self, across, row):
        return self.point("#flame", across, (row + 0.5) * FLAME_ROW_HEIGHT)

    def tooltip(self):
        return self.texts("#tooltip:not([hidden]) div")

    def drag(self, start, end):
        """Drags across the timeline, whose width runs from 0 to 1."""
        self.point("#lanes", start, 10).click_and_hold().perform()
        self.point("#lanes", end, 10).release().perform()

    def press(self, *keys):
        ActionChains(self.driver).send_keys(*keys).perform()
