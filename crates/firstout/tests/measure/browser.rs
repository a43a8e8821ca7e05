//! `report.html` in a real browser.

use serde_json::Value;
use testkit::{Script, Step};

use crate::lab::{Lab, PROMPT, number};

/// Loads the report in a frame of a phone's width, and writes what it finds into its own body.
const INSPECTOR: &str = r#"<!doctype html><body><iframe src="REPORT" width="360" height="900"></iframe><script>
const frame = document.querySelector("iframe");
frame.onload = () => {
  const page = frame.contentDocument;
  page.querySelectorAll("details").forEach((folded) => { folded.open = true; });
  const widths = (selector) => [...page.querySelectorAll(selector)].map((shape) => shape.getBoundingClientRect().width);
  document.body.textContent = JSON.stringify({
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    background: frame.contentWindow.getComputedStyle(page.body).backgroundColor,
    foreign: page.querySelectorAll("script, img, link, iframe, a").length,
    requests: frame.contentWindow.performance.getEntriesByType("resource").length,
    requestBars: widths(".bars rect.request"),
    dots: widths(".dots circle").filter((width) => width > 0).length,
    intervals: widths(".deltas .interval").length,
    hasName: page.body.textContent.includes("onerror=alert(1)"),
  });
};
</script>"#;

fn inspect(lab: &Lab, report: &str, flags: &[&str]) -> Value {
    lab.write("inspector.html", INSPECTOR.replace("REPORT", report));
    let mut chromium = lab.command("chromium");
    chromium.env("TMPDIR", lab.path("home")).arg(format!("--user-data-dir={}", lab.path("home/browser").display()));
    chromium.args(["--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking"]);
    chromium.args(["--disable-component-update", "--allow-file-access-from-files", "--dump-dom"]).args(flags);
    // Chromium refuses to start as root with its sandbox on.
    chromium.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
    let page = String::from_utf8(chromium.arg(lab.path("inspector.html")).output().unwrap().stdout).unwrap();
    let found = page.split_once("<body>").and_then(|(_, rest)| rest.split_once("</body>")).expect(&page).0;
    serde_json::from_str(found).expect(found)
}

#[test]
#[ignore = "needs chromium"]
fn the_page_draws_its_charts_on_a_phone_in_light_and_dark() {
    let lab = Lab::new();
    lab.target("quick", Script::new());
    lab.target("slow", Script::new().before(PROMPT, [Step::Sleep(600)]));
    lab.write("hostile.toml", "extends = 'slow.toml'\nname = '<img src=x onerror=alert(1)><script>1</script>'");
    lab.run("measure quick.toml hostile.toml --runs 3 --sessions 1").valid();
    lab.run("compare quick.toml hostile.toml --explore --pairs 2").valid();

    let survey = inspect(&lab, "out-1/report.html", &[]);
    let comparison = inspect(&lab, "out-2/report.html", &["--blink-settings=preferredColorScheme=0"]);
    for (page, dots) in [(&survey, 6), (&comparison, 4)] {
        assert_eq!([&page["overflow"], &page["foreign"], &page["requests"], &page["dots"]], [0, 0, 0, dots], "{page}");
        assert!(number(&page["requestBars"][1]) > number(&page["requestBars"][0]) && page["hasName"] == true, "{page}");
    }
    assert!(number(&comparison["intervals"]) >= 9.0);
    assert_eq!([&survey["background"], &comparison["background"]], ["rgb(255, 255, 255)", "rgb(18, 22, 28)"]);
}
