"""`pretune report`, in a real browser."""

import importlib.util
import json
import os
import shlex
import shutil
import sqlite3
import subprocess
import unittest
from contextlib import closing
from unittest import mock

from support import BUILD, PROFILE, SCRIPTED, DaemonTest

HAS_BROWSER = shutil.which("chromedriver") and importlib.util.find_spec("selenium")
MARKUP = "</script><img src=x onerror=\"document.title='broken'\"><!--"


def pretune(*arguments, stdin=None):
    command = [BUILD / "bin/pretune", *arguments]
    return subprocess.run(command, input=stdin, capture_output=True, text=True, check=False)


@unittest.skipUnless(HAS_BROWSER, "needs chromedriver and selenium")
class Page(DaemonTest):
    @classmethod
    def setUpClass(cls):
        from selenium import webdriver

        options = webdriver.ChromeOptions()
        # Root cannot have the sandbox. No name resolves, so the browser reaches nothing.
        for flag in ("headless", "no-sandbox", "disable-dev-shm-usage"):
            options.add_argument(f"--{flag}")
        options.add_argument("--disable-background-networking")
        options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND")
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        service = webdriver.ChromeService(shutil.which("chromedriver"))
        cls.browser = webdriver.Chrome(options, service)
        cls.addClassCleanup(cls.browser.quit)

    def open(self, *options):
        page = self.folder / "report.html"
        done = pretune("report", "-o", page, *options)
        self.assertEqual(done.returncode, 0, done.stderr)
        self.browser.set_window_size(1280, 900)
        self.browser.get(page.as_uri())
        self.assertEqual(self.browser.get_log("browser"), [])
        self.assertEqual(self.run_script("performance.getEntriesByType('resource').length"), 0)

    def run_script(self, expression, *arguments):
        return self.browser.execute_script(f"return {expression}", *arguments)

    def texts(self, selector):
        found = "[...document.querySelectorAll(arguments[0])].map((e) => e.textContent)"
        return self.run_script(found, selector)

    def find(self, selector):
        return self.browser.find_element("css selector", selector)

    def sizes(self):
        return [int(text.split()[1][2:]) for text in self.texts("#entries .entry button")]

    def sql(self, statement, *values):
        with closing(sqlite3.connect(self.folder / "cache.db")) as db, db:
            db.execute(statement, values)
        subprocess.run([BUILD / "tests/set-checksums", self.folder / "cache.db"], check=True)

    def fill(self, count):
        daemon = self.start(*SCRIPTED)
        problems = "".join(f"matmul m={m} n=8 k=1\n" for m in range(1, count + 1))
        self.assertEqual(pretune("warm", "-", stdin=problems).returncode, 0)
        return daemon

    def test_the_totals_and_charts_show_what_happened(self):
        daemon = self.fill(4)
        self.stop(daemon)
        self.sql("UPDATE counts SET start_unix_s = start_unix_s - 86400")
        self.start(*SCRIPTED)
        for m in (3, 3, 3, 9):
            pretune("get", f"matmul m={m} n=8 k=1")
        self.sql("UPDATE entries SET tuning_ms = 90000 WHERE problem LIKE '%m=2 %'")
        self.open()

        figures = self.texts("#totals .figure")
        self.assertEqual([figures[0], figures[1], figures[4]], ["4", "37.5%", "2.00×"])
        periods = [text.split(": ")[1] for text in self.texts("#timeline .good title")]
        self.assertEqual(periods[0], "0.0% of 4 requests")
        self.assertEqual(sum(int(period.split()[2]) for period in periods), 8)
        self.assertIn("each hour", self.find("#timeline-note").text)
        self.assertIn("2–4: 4", self.texts("#gains title"))
        self.assertRegex(self.texts("#to-tune tr")[0], "^1.5 minmatmul m=2 ")
        self.assertRegex("".join(self.texts("#misses tr")), r"m=9 [^(]*\(still not cached\)")

        self.open("--since=1h")
        self.assertEqual(self.texts("#totals .figure")[1], "75.0%")

    def test_entries_are_searched_sorted_and_opened(self):
        self.fill(120)
        pretune("get", "matmul m=17 n=8 k=1")
        pretune("pin", "matmul m=110 n=8 k=1", "--deterministic")
        self.open()
        self.assertEqual((len(self.sizes()), self.sizes()[0]), (100, 17))
        self.find("#more").click()
        self.assertEqual(len(self.sizes()), 120)
        self.assertFalse(self.find("#more").is_displayed())

        self.find("#search").send_keys("M=11 ")
        self.find("#entries th button").click()
        self.assertEqual(self.sizes(), [11, *range(110, 120)])
        self.find("#entries th button").click()
        self.assertEqual(self.sizes()[0], 119)
        self.find("#search").send_keys("pinned")
        self.assertEqual(self.sizes(), [110])

        self.find(".entry button").send_keys("\n")
        self.assertEqual(self.texts(".details .code")[:3], ["tf32", "atomic", "plain"])
        self.assertIn("3.0 µs64.0 KiB", self.texts(".details tbody tr")[0])
        self.find(".entry").click()
        self.assertEqual(self.texts(".details"), [])

    def test_a_limit_cuts_only_the_table(self):
        self.fill(5)
        pretune("get", "matmul m=4 n=8 k=1")
        self.open("--limit=1")
        self.assertEqual(self.sizes(), [4])
        self.assertIn("the most used of 5", self.find("#found").text)
        self.assertIn("2–4: 5", self.texts("#gains title"))

    def test_stored_text_stays_text(self):
        self.fill(1)
        self.sql("UPDATE environments SET gpu = ?", MARKUP)
        self.sql("UPDATE candidates SET algo = ?, reason = ?", MARKUP, MARKUP)
        self.open()
        self.find(".entry").click()
        self.assertIn(MARKUP, self.find("#origin").text)
        self.assertEqual(self.texts(".details .code")[0], MARKUP)
        self.assertEqual((self.texts("img"), self.browser.title), ([], "pretune report"))

    def test_an_empty_and_an_unmeasured_cache_invent_nothing(self):
        self.start("--device-profile", PROFILE)
        self.open()
        self.assertEqual(self.find("#timeline").text, "There have been no requests.")
        pretune("tune", "conv_forward x=8x64x14x14 k=64 filter=3 dtype=f16 layout=nhwc")
        self.open()
        self.find(".entry").click()
        self.assertEqual(self.find("#gains").text, "No entry was measured on a GPU.")
        self.assertNotRegex(self.find("body").text, "NaN|undefined|null|Infinity")

    def test_the_last_run_shows_what_ran_and_its_command_stays_text(self):
        tuned, missed = (f"conv_forward x={n}x64x14x14 k=64 filter=3 dtype=f16" for n in (8, 9))
        daemon = self.start("--device-profile", PROFILE)
        winner = json.loads(pretune("tune", "--json", tuned).stdout)["algo"]
        self.open()
        self.assertFalse(self.find("#last-run").is_displayed())
        self.stop(daemon)
        self.sql("UPDATE entries SET measured = 1")
        self.sql("UPDATE candidates SET library_rank = 0, time_us = 100 WHERE standing = 1")
        self.sql("UPDATE candidates SET time_us = 250 WHERE standing > 1")
        self.start("--device-profile", PROFILE)
        steps = ["calls=40", tuned, missed, f"!: {shlex.quote(MARKUP)}"]
        # A sanitized preload comes before the sanitizer's own library.
        options = os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"
        with mock.patch.dict(os.environ, ASAN_OPTIONS=options):
            done = pretune("run", "--frozen", BUILD / "tests/framework", PROFILE, *steps)
        self.assertEqual(done.returncode, 0, done.stderr)
        self.open()

        self.assertIn(MARKUP.split("'")[0], self.find(".command").text)
        self.assertEqual((self.texts("img"), self.browser.title), ([], "pretune report"))
        self.assertIn("saved 6.0 ms of GPU time: 4.0 ms against 10.0 ms", self.find(".saving").text)
        first = ["4.0 ms", "40", "250 µs", "100 µs", "6.0 ms", f"offered: {winner}"]
        second = ["-", "40", "-", "-", "-", "library's choice (not tuned yet)"]
        self.assertEqual(self.texts("#last-run td:not(.text)"), first + second)

    def test_it_fits_a_narrow_window(self):
        self.fill(3)
        self.open()
        self.browser.set_window_size(500, 800)
        self.assertTrue(self.run_script("document.body.scrollWidth <= innerWidth"))


class Command(DaemonTest):
    def test_a_failure_leaves_the_old_page(self):
        page = self.folder / "report.html"
        page.write_text("old")
        self.assertEqual(pretune("report", "-o", page).returncode, 69)
        self.assertEqual(page.read_text(), "old")

        self.start(*SCRIPTED)
        self.assertIn("cannot write", pretune("report", "-o", self.folder / "no/page").stderr)
        self.assertIn("No space", pretune("report", "-o", "/dev/full").stderr)
        self.assertTrue(pretune("report").stdout.startswith("<!doctype html>"))
        written = json.loads(pretune("report", "--json", "--output", page).stdout)
        self.assertEqual(written, {"entries": 0, "shown": 0})
