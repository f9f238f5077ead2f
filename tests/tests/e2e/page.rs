//! The page of a live cluster, in a real browser.

use anyhow::Result;
use nhiguard_crds::Done;
use nhiguard_tests::{Browser, Guard, Process, nhiguard, until};
use serde_json::json;

use crate::steal;

/// Whatever is too wide, too small or too faint to read. The contrast is WCAG's.
const UNREADABLE: &str = r"(() => {
  const pen = new OffscreenCanvas(1, 1).getContext('2d', {willReadFrequently: true});
  const light = (colour) => {
    pen.fillStyle = colour;
    pen.fillRect(0, 0, 1, 1);
    const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map((c) => ((c / 255 + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const behind = (it) => {
    const colour = getComputedStyle(it).backgroundColor;
    return colour === 'rgba(0, 0, 0, 0)' ? behind(it.parentElement) : colour;
  };
  const hasText = (it) => [...it.childNodes].some((node) => node.nodeType === 3 && node.data.trim());
  return [...document.querySelectorAll('header *, main *')].filter((it) => hasText(it) && it.checkVisibility()).filter((it) => {
    const style = getComputedStyle(it), ratio = light(style.color) / light(behind(it));
    return it.getBoundingClientRect().right > innerWidth || parseFloat(style.fontSize) < 12 || Math.max(ratio, 1 / ratio) < 4.5;
  }).map((it) => it.outerHTML);
})()";

#[tokio::test(flavor = "multi_thread")]
async fn the_page_follows_an_incident_by_keyboard_at_any_width() -> Result<()> {
    let mut guard = Guard::start("").await?;
    let victim = guard.deploy("cart", 2, "").await?.remove(0);
    steal(&victim).await?;
    let id = guard.outcome("cart", Done::Annotated).await?.0.incident.unwrap();
    let ui = guard.as_admin(nhiguard(), &format!("ui --query 127.0.0.1:{}", guard.query_port));
    let ui = Process::start(ui, guard.folder(), "ui")?;
    let url = until("the address", async || Ok(ui.stdout().strip_suffix('\n').map(str::to_owned))).await?;
    let mut browser = Browser::start().await?;
    browser.open(&url).await?;
    assert!(browser.showing("1 open incident").await?.contains("1 BLOCK (1 only annotated)"));

    assert!(browser.tab_to(".row").await? <= 6);
    browser.press("Enter").await?;
    let story = browser.showing("To rotate and remove").await?;
    let command = format!("kubectl -n shop delete pod {}", victim.name);
    assert!(
        [&id, "127.66.0.6", "still valid", "audit ID", &command].iter().all(|part| story.contains(part)),
        "{story}"
    );
    browser.eval("navigator.clipboard.writeText = async (text) => { globalThis.copied = text }").await?;
    browser.tab_to("button").await?;
    browser.press("Enter").await?;
    browser.showing("Copied").await?;
    assert_eq!(browser.eval("copied").await?, command);

    for text in [&victim.name, "127.66.0.6", "system:serviceaccount:shop:cart", &id] {
        browser.eval("search.focus(); search.select()").await?;
        browser.type_text(text).await?;
        browser.showing("Open: 1").await?;
    }
    browser.tab_to(".row").await?;
    browser.press("Enter").await?;
    browser.showing("To rotate and remove").await?;
    browser.eval("history.back()").await?;
    browser.showing("Open: 1").await?;
    assert_eq!(browser.eval("search.value").await?, id);

    for (place, text) in [
        ("view=accounts", "Teams"),
        ("view=findings&decision=ALLOW", "Nothing matches"),
        ("view=findings", "Findings: "),
        ("account=shop/crat", "shop/crat is not on this page"),
        ("account=shop/cart", "Within reach: "),
        ("", "1 open incident"),
        (&format!("incident={id}"), "Timeline"),
    ] {
        browser.open(&format!("{url}#{place}")).await?;
        browser.showing(text).await?;
        for (width, scheme) in [(1280, "light"), (1280, "dark"), (390, "light"), (390, "dark")] {
            browser.set_screen(width, scheme).await?;
            assert_eq!(browser.eval(UNREADABLE).await?, json!([]), "{place} at {width}, {scheme}");
        }
    }

    guard.cli(&format!("revoke {id}")).await?;
    assert!(browser.reload_until("the token has ended").await?.contains("contained"));
    guard.operator.kill();
    assert!(!browser.reload_until("The operator did not answer").await?.contains("open incident"));
    Ok(())
}
