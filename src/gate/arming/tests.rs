use super::*;

struct Scene {
    arming: Arming,
    start: Instant,
    pending: Vec<(&'static str, Instant)>,
}

impl Scene {
    fn with_a_armed() -> Self {
        let mut scene = Self { arming: Arming::new(false), start: Instant::now(), pending: Vec::new() };
        scene.queue(0, &["a"]);
        assert_eq!(scene.arming.armed(), None);
        scene.queue(3, &["a"]);
        scene
    }

    fn at(&self, second: u64) -> Instant {
        self.start + Duration::from_secs(second)
    }

    fn queue(&mut self, second: u64, ids: &[&'static str]) {
        let arrived =
            |id| self.pending.iter().find(|(old, _)| *old == id).map_or(self.at(second), |old| old.1);
        self.pending = ids.iter().map(|&id| (id, arrived(id))).collect();
        self.arming.review(self.at(second), &self.pending);
    }

    fn press(&mut self, began: u64) -> Vec<String> {
        self.arming.press(self.at(began + 1), self.at(began)).map(|armed| armed.requests).unwrap_or_default()
    }
}

#[test]
fn a_lone_request_is_approved_once_and_only_by_a_press_that_began_after_arming() {
    let mut scene = Scene::with_a_armed();
    assert!(scene.press(2).is_empty());
    assert_eq!(scene.press(4), ["a"]);
    assert!(scene.press(6).is_empty());
}

#[test]
fn a_swapped_request_never_arms_itself() {
    for between in [&[][..], &["a", "b"]] {
        let mut scene = Scene::with_a_armed();
        scene.queue(4, between);
        scene.queue(5, &["b"]);
        scene.queue(500, &["b"]);
        assert!(scene.press(501).is_empty());
        scene.arming.arm(scene.at(503), vec!["b".into()], "ops");
        scene.queue(504, &["b", "c"]);
        assert_eq!(scene.press(505), ["b"]);
    }
}

#[test]
fn five_empty_minutes_unlock_the_panel() {
    let mut scene = Scene::with_a_armed();
    scene.queue(4, &[]);
    scene.queue(303, &[]);
    assert!(scene.arming.is_locked());
    scene.queue(304, &[]);
    assert!(!scene.arming.is_locked());
}

#[test]
fn the_next_request_waits_three_seconds_from_the_last_press() {
    let mut scene = Scene::with_a_armed();
    scene.press(4);
    scene.queue(5, &["b"]);
    scene.press(6);
    scene.queue(9, &["b"]);
    assert_eq!(scene.arming.armed(), None);
    scene.queue(10, &["b"]);
    assert_eq!(scene.press(11), ["b"]);
}
