"""Tests the console in headless Chromium, and saves screenshots in $BUILD/screenshots."""

import http.server
import json
import os
import shutil
import threading

from sample_service import TOKEN, run_sample_service, send_request
from selenium import webdriver
from selenium.common.exceptions import StaleElementReferenceException
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.action_chains import ActionChains
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.select import Select

from support import BUILD
from support.runner import run_tests
from support.wait import wait_until

SCREENSHOT_DIRECTORY = BUILD / "screenshots"


class Console:
    def __init__(self, url, rules_path):
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium")
        for flag in (
            "headless",
            "disable-gpu",
            "disable-quic",
            "no-first-run",
            "disable-sync",
            "disable-background-networking",
            "disable-component-update",
            "no-proxy-server",
            "window-size=1280,900",
            "host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        ):
            options.add_argument(f"--{flag}")
        if os.geteuid() == 0:
            options.add_argument("--no-sandbox")
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        self.url, self.rules_path = url, rules_path
        self.browser = webdriver.Chrome(
            service=Service(shutil.which("chromedriver")), options=options
        )

    def find_all_visible(self, selector, text=""):
        try:
            return [
                element
                for element in self.browser.find_elements(By.CSS_SELECTOR, selector)
                if element.is_displayed() and text in element.text
            ]
        except StaleElementReferenceException:
            return None

    def wait_for_element(self, selector, text=""):
        return wait_until(lambda: self.find_all_visible(selector, text))[0]

    def wait_until_absent(self, selector, text=""):
        wait_until(lambda: self.find_all_visible(selector, text) == [])

    def press_keys(self, *keys):
        ActionChains(self.browser).send_keys(*keys).perform()

    def open_page(self, page):
        self.wait_for_element("nav a", page).click()
        self.wait_for_element("nav a[aria-current=page]", page)

    def click_row_action(self, row, name):
        self.wait_for_element("tbody tr", row).find_element(
            By.CSS_SELECTOR, f"[data-action={name}]"
        ).click()

    def fill_form(self, **fields):
        for name, value in fields.items():
            control = self.wait_for_element(f"dialog [name={name}]")
            if control.tag_name == "select":
                Select(control).select_by_value(value)
            else:
                control.clear()
                control.send_keys(value)

    def submit_form(self):
        self.wait_for_element("dialog footer .primary").click()
        self.wait_until_absent("dialog")

    def list_rules(self, kind):
        return json.loads(send_request("GET", f"{self.url}api/v1/rules/{kind}").text)["rules"]

    def save_screenshot(self, name):
        SCREENSHOT_DIRECTORY.mkdir(parents=True, exist_ok=True)
        self.browser.save_screenshot(str(SCREENSHOT_DIRECTORY / f"{name}.png"))


def test_shows_a_page_of_ten_thousand_resources_with_live_charts(page):
    page.browser.get(page.url)
    page.wait_for_element(".bar", "1–50 of 10,0")
    assert len(page.find_all_visible("tbody tr")) == 50
    line_script = "return document.querySelector('path.line.bad')?.getAttribute('d')"
    before = wait_until(lambda: page.browser.execute_script(line_script))
    wait_until(lambda: page.browser.execute_script(line_script) != before)
    page.save_screenshot("resources")


def test_searches_sorts_and_selects_by_keyboard(page):
    page.press_keys("/", "item/999")
    wait_until(lambda: len(page.find_all_visible("tbody tr") or []) == 11)
    page.press_keys(Keys.TAB, Keys.ENTER, Keys.ENTER)
    page.wait_for_element("tbody tr:first-child", "GET /item/9999")
    page.press_keys(*[Keys.TAB] * 7, Keys.ARROW_DOWN, Keys.ENTER)
    page.wait_for_element("h2", "GET /item/9998")
    page.wait_for_element("button.chosen", "GET /item/9998")
    assert page.browser.switch_to.active_element.text == "GET /item/9998"


def test_name_with_markup_stays_text(page):
    page.wait_for_element("input[type=search]").clear()
    page.press_keys("/", "onerror")
    page.wait_for_element("tbody button", "<img src=x onerror=alert(1)>").click()
    page.wait_for_element("h2", "<img src=x")
    page.wait_for_element("table[aria-label=Origins] td", "<img src=x")
    assert not page.browser.find_elements(By.CSS_SELECTOR, "main img")


def test_adding_a_rule_prompts_for_the_token_and_shows_errors_at_their_field(page):
    page.open_page("Rules")
    page.wait_for_element("button", "Add rule").click()
    page.fill_form(resource="POST /o", count="-5")
    wait_until(lambda: page.browser.find_elements(By.CSS_SELECTOR, "option[value='POST /orders']"))
    page.fill_form(resource="POST /orders")
    page.press_keys(Keys.ENTER)
    page.fill_form(token="wrong" + Keys.ENTER)
    page.wait_for_element(".problem", "the token is wrong")
    page.fill_form(token=TOKEN + Keys.ENTER)
    page.wait_for_element("[name=count][aria-invalid] + .problem", "-5")
    page.save_screenshot("form")
    page.fill_form(count="5")
    page.submit_form()
    page.wait_for_element("tbody tr", "POST /orders flow 5 per second")
    assert "POST /orders" in page.rules_path.read_text()


def test_blocks_appear_with_their_rule(page):
    page.press_keys("2")
    page.wait_for_element("tbody tr", "POST /orders web – flow 5 per second")
    page.save_screenshot("blocks")


def test_deleting_the_rule_ends_the_blocks(page):
    page.open_page("Rules")
    page.click_row_action("POST /orders", "delete")
    page.submit_form()
    page.wait_until_absent("tbody tr", "POST /orders")
    assert "POST /orders" not in page.rules_path.read_text()
    path = f"{page.url}api/v1/resource?name=POST%20/orders"
    wait_until(lambda: json.loads(send_request("GET", path).text)["second"]["blocks"] == 0)


def test_each_kind_has_a_form(page):
    for fields, description in (
        (
            dict(kind="degrade", resource="inventory", grade="2", count="50", timeWindow="3"),
            "open for 3 s past 50 errors",
        ),
        (dict(kind="system", maxThread="900"), "900 in flight"),
        (dict(kind="authority", resource="inventory", strategy="1", limitApp="bot"), "deny bot"),
        (dict(kind="param", resource="inventory", paramIdx="1", count="7"), "of argument 1"),
    ):
        page.wait_for_element("button", "Add rule").click()
        page.fill_form(**fields)
        page.submit_form()
        page.wait_for_element("tbody tr", description)
    page.wait_for_element("tbody tr", "GET /checkoutmatches no resource")
    assert len(page.find_all_visible("tbody tr", "matches no resource")) == 1
    page.save_screenshot("rules")


def test_saving_a_form_unmodified_changes_no_rule(page):
    for kind, description in (
        ("flow", "per minute"),
        ("flow", "bucket of"),
        ("param", "GET /cart"),
        ("degrade", "payments"),
        ("system", "900"),
        ("authority", "bot"),
    ):
        before = page.list_rules(kind)
        page.click_row_action(description, "edit")
        page.wait_for_element("dialog summary").click()
        page.save_screenshot(f"edit-{kind}")
        page.submit_form()
        assert page.list_rules(kind) == before


def test_edit_of_a_rule_that_changed_concurrently_is_rejected(page):
    page.click_row_action("900 in flight", "edit")
    page.fill_form(maxThread="800")
    rule = page.list_rules("system")[0]
    send_request("PUT", f"{page.url}api/v1/rules/system/{rule['id']}", {"maxThread": 700})
    page.press_keys(Keys.ENTER)
    page.wait_for_element("dialog [role=alert]", "change")
    page.press_keys(Keys.ESCAPE)
    page.wait_for_element("tbody tr", "700 in flight")


def test_breaker_is_forced_and_released(page):
    page.open_page("Breakers")
    page.click_row_action("payments", "open")
    page.submit_form()
    page.wait_for_element("nav a", "1 open")
    page.wait_for_element("tbody tr", "forced")
    page.save_screenshot("breakers")
    page.click_row_action("payments", "release")
    page.wait_until_absent("tbody tr", "forced")


def test_call_tree_and_a_failing_source_are_shown(page):
    page.open_page("Call tree")
    page.press_keys("/", "o")
    page.wait_for_element("tbody tr", "inventory")
    page.save_screenshot("tree")
    page.rules_path.write_text("flow: [{resource: a, count: many}]\n")
    page.wait_for_element(".alerts a", "See why").click()
    page.wait_for_element("tbody tr", "flow[0].count")
    page.save_screenshot("service")


def test_nothing_was_fetched_from_elsewhere_and_no_script_failed(page):
    fetched = page.browser.execute_script("return performance.getEntriesByType('resource')")
    assert all(entry["name"].startswith(page.url) for entry in fetched)
    assert [line for line in page.browser.get_log("browser") if line["source"] != "network"] == []


class OtherSiteHandler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()


def test_page_of_another_origin_is_rejected(page):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), OtherSiteHandler) as other:
        threading.Thread(target=other.serve_forever, daemon=True).start()
        page.browser.get(f"http://127.0.0.1:{other.server_port}/")
        page.browser.execute_script("location = arguments[0]", page.url + "getRules?type=flow")
        page.wait_for_element("body", "requests from other sites are refused")
        other.shutdown()


with run_sample_service(10000) as (url, rules_path):
    console = Console(url, rules_path)
    try:
        run_tests(globals(), console)
    finally:
        console.save_screenshot("last")
        console.browser.quit()
