use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn frames(command: &str) -> Vec<Frame> {
    let pages = &Pages::new([command]);
    (0..pages.count())
        .map(|page| Screen { title: "", pages, page, foot: "", armed: false }.render(2))
        .collect()
}

#[test]
fn what_the_font_lacks_is_spelled_out() {
    let pages = Pages::new(["r\u{435}load\u{202e}\n"]);
    assert_eq!(pages.0.iter().map(Line::as_str).collect::<String>(), "r<U+0435>load<U+202E><U+000A>");
}

#[test]
fn every_character_has_its_own_picture_in_the_last_cell() {
    let pictures: Vec<_> =
        (' '..='~').map(|c| frames(&format!("{}{c}", "x".repeat(ROWS * COLUMNS - 1)))).collect();
    for (index, picture) in pictures.iter().enumerate() {
        assert_eq!(pictures.iter().position(|other| other == picture), Some(index));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn the_pages_hold_the_whole_text_in_order(text in "([ -~]{0,30} {0,3}\\PC?){0,40}") {
        let pages = Pages::new([&text]);
        let shown: String = (0..pages.count()).flat_map(|page| pages.lines(page)).map(Line::as_str).collect();
        prop_assert_eq!(shown, drawable(&text));
    }
}
