"""Start a headless Chromium or Firefox from the PATH, and operate a page with real pointer and key events."""

import os
import shutil

from selenium import webdriver
from selenium.webdriver.common.actions.action_builder import ActionBuilder
from selenium.webdriver.common.actions.pointer_input import PointerInput
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

from cupdisc.geometry import Box

EXECUTABLES = {"chromium": ("chromium", "chromedriver"), "firefox": ("firefox-esr", "geckodriver")}
TIMEOUT_S = 60
WINDOW_SIZE = (1280, 800)


def find_missing_executables(browser_name):
    return [name for name in EXECUTABLES[browser_name] if not shutil.which(name)]


def start_driver(browser_name, download_directory):
    """Return a WebDriver whose browser resolves no host name. With both paths given, Selenium downloads nothing."""
    browser_path, driver_path = map(shutil.which, EXECUTABLES[browser_name])
    if browser_name == "firefox":
        options = webdriver.FirefoxOptions()
        options.add_argument("-headless")
        preferences = {"network.dns.disabled": True, "network.proxy.type": 0, "dom.ipc.processPrelaunch.enabled": False}
        preferences |= {"browser.download.folderList": 2, "browser.download.dir": str(download_directory)}
        for name, value in preferences.items():
            options.set_preference(name, value)
        driver_class, service = webdriver.Firefox, webdriver.FirefoxService(driver_path)
    else:
        options = webdriver.ChromeOptions()
        flags = ["--headless", "--disable-gpu", "--disable-component-update", "--no-proxy-server"]
        flags += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        flags += ["--no-sandbox"] * (
            hasattr(os, "geteuid") and os.geteuid() == 0
        )  # it does not start as root otherwise
        for flag in flags:
            options.add_argument(flag)
        options.add_experimental_option("prefs", {"download.default_directory": str(download_directory)})
        driver_class, service = webdriver.Chrome, webdriver.ChromeService(driver_path)
    options.binary_location = browser_path
    driver = driver_class(options=options, service=service)
    driver.set_window_size(*WINDOW_SIZE)
    driver.set_script_timeout(TIMEOUT_S)
    return driver


class Page:
    """The current tab of `driver`. Elements are named by CSS selectors, and points are (x, y) in the viewport."""

    def __init__(self, driver):
        self.driver = driver

    def open_url(self, url):
        self.driver.get("about:blank")  # a URL that differs only in its hash would not load again
        self.driver.get(url)

    def evaluate(self, expression, *arguments):
        return self.driver.execute_script(f"return {expression}", *arguments)

    def map_elements(self, selector, expression):
        """Return the JavaScript `expression` for each `element` that matches `selector`."""
        return self.evaluate(f"[...document.querySelectorAll(arguments[0])].map(element => {expression})", selector)

    def get_texts(self, selector):
        return self.map_elements(selector, "element.textContent")

    def get_text(self, selector):
        return "".join(self.get_texts(selector))

    def get_centres(self, selector):
        boxes = self.map_elements(selector, "element.getBoundingClientRect().toJSON()")
        return [(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2) for box in boxes]

    def has_focus(self, selector, index=0):
        return self.map_elements(selector, "element === document.activeElement")[index]

    def wait_until(self, condition):
        return WebDriverWait(self.driver, TIMEOUT_S, poll_frequency=0.15).until(lambda _: condition())

    def wait_for_text(self, selector, expected):
        self.wait_until(lambda: expected in self.get_text(selector))

    def click_element(self, selector, index=0):
        self.driver.find_elements(By.CSS_SELECTOR, selector)[index].click()

    def press_keys(self, keys, modifier=None):
        actions = webdriver.ActionChains(self.driver, duration=0)
        if modifier:
            actions.key_down(modifier).send_keys(keys).key_up(modifier).perform()
        else:
            actions.send_keys(keys).perform()

    def click_point(self, point, click_count=1):
        actions = ActionBuilder(self.driver, duration=0)
        actions.pointer_action.move_to_location(*map(round, point))
        for _ in range(click_count):
            actions.pointer_action.click()
        actions.perform()

    def drag_pointer(self, *points, kind="mouse", release=True):
        """Press at the first of `points`, and move through the others."""
        actions = ActionBuilder(self.driver, mouse=PointerInput(kind, kind), duration=0)
        actions.pointer_action.move_to_location(*map(round, points[0])).pointer_down()
        for point in points[1:]:
            actions.pointer_action.move_to_location(*map(round, point))
        if release:
            actions.pointer_action.pointer_up()
        actions.perform()

    def release_pointer(self):
        actions = ActionBuilder(self.driver, duration=0)
        actions.pointer_action.pointer_up()
        actions.perform()

    def pinch_pointers(self, centre, start_radius, end_radius):
        """Move two fingers horizontally, from `start_radius` to `end_radius` on either side of `centre`."""
        actions = ActionBuilder(self.driver, duration=0)
        for sign in (-1, 1):
            finger = actions.add_pointer_input("touch", f"finger{sign}")
            finger.create_pointer_move(0, round(centre[0] + sign * start_radius), round(centre[1]), "viewport")
            finger.create_pointer_down(button=0)
            finger.create_pointer_move(0, round(centre[0] + sign * end_radius), round(centre[1]), "viewport")
            finger.create_pointer_up(0)
        actions.perform()

    def set_filter(self, name, value):
        script = """const control = document.forms.filters.elements[arguments[0]];
            control.value = arguments[1];
            control.dispatchEvent(new Event("input", {bubbles: true}));"""
        self.driver.execute_script(script, name, value)


class EditorPage(Page):
    """The page of `cupdisc review`."""

    def open_editor(self, url, url_hash="#order=name"):
        self.open_url(url + url_hash)
        self.wait_for_text("#start-all", "Review")
        self.click_element("#start-all")
        self.wait_until_idle()

    def wait_until_idle(self):
        script = """const editor = document.getElementById("editor");
            const checkState = () => editor.ariaBusy === "false" && arguments[0]();
            new MutationObserver(checkState).observe(editor, {attributes: true});
            checkState();"""
        self.driver.execute_async_script(script)

    def click_action(self, name):
        self.click_element(f"[data-action={name}]:not([tabindex])")
        self.wait_until_idle()

    def run_keys(self, keys, modifier=None):
        self.press_keys(keys, modifier)
        self.wait_until_idle()

    def get_vcdr(self):
        return float(self.get_text("#vcdr"))

    def get_bounds(self, name):
        """Return the left, top, right and bottom of the curve of the "disc" or the "cup" in the viewport."""
        points = self.map_elements(
            f".curve.{name}",
            "(({x, y, width, height}, stage) => [stage.x + x, stage.y + y, stage.x + x + width, stage.y + y + height])"
            "(element.getBBox(), element.ownerSVGElement.getBoundingClientRect())",
        )
        return Box(*points[0])

    def drag_by(self, start, offset, **options):
        """Drag from `start` by `offset`, through the midpoint."""
        self.drag_pointer(*([start[0] + t * offset[0], start[1] + t * offset[1]] for t in (0, 0.5, 1)), **options)
