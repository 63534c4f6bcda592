use super::*;
use crate::dialect::risk::Risk;

const SCALE: usize = 3;
const GAP: usize = 4;

fn request(command: &str) -> Arc<Request> {
    let assessment = serde_json::json!({ "risk": Risk::High, "why": "" });
    let step = serde_json::json!({
        "host": "core-sw1", "action": { "kind": "command", "line": command }, "assessment": assessment,
        "seen": { "state": "prompt", "rebooting": false }, "wiring": "",
    });
    let request = serde_json::json!({
        "id": "r-1", "by": { "agent": { "id": 1, "name": "claude" } }, "reason": "", "created_ms": 0,
        "expires": crate::clock::Deadline::after(Duration::ZERO), "fingerprint": "", "kind": "single", "steps": [step],
        "assessment": assessment, "status": "pending", "output_bytes": 0, "output_cut": false, "log_lines": [],
    });
    Arc::new(serde_json::from_value(request).unwrap())
}

/// Two by two, as grey pixels.
fn sheet(frames: &[Frame; 4]) -> (usize, usize, Vec<u8>) {
    let (cell_width, cell_height) = (Frame::WIDTH as usize + 2 * GAP, Frame::HEIGHT as usize + 2 * GAP);
    let lit = frames.each_ref().map(|frame| frame.pixels().collect::<Vec<_>>());
    let grey = |x: usize, y: usize| {
        let (column, row) = ((x % cell_width).wrapping_sub(GAP), (y % cell_height).wrapping_sub(GAP));
        match column < 128 && row < 64 {
            true => 255 * u8::from(lit[y / cell_height * 2 + x / cell_width][row * 128 + column]),
            false => 70,
        }
    };
    let (width, height) = (2 * cell_width * SCALE, 2 * cell_height * SCALE);
    (width, height, (0..width * height).map(|at| grey(at % width / SCALE, at / width / SCALE)).collect())
}

/// Set `REDRAW=1` to write the picture anew.
#[test]
fn the_manuals_picture_is_what_the_display_draws() {
    let health = Health {
        name: "oob1".into(),
        address: "192.0.2.5".parse().ok(),
        hosts: 6,
        offline: 0,
        has_fault: false,
    };
    let ask = |command, page, armed| {
        let view = View { requests: vec![request(command)], page, armed, waiting: 1, ..View::default() };
        asking(&view, &Pages::new(paragraphs(&view.requests[0])), 1)
    };
    let long = "copy tftp://192.0.2.9/configs/core-sw1-known-good.cfg startup-config";
    let frames = [
        health.render(&View::default(), false, 1),
        ask("reload in 10", 0, true),
        ask(long, 0, false),
        ask(long, 1, true),
    ];
    let (width, height, pixels) = sheet(&frames);
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/images/display.png");
    if std::env::var_os("REDRAW").is_some() {
        let encoder = png::Encoder::new(std::fs::File::create(path).unwrap(), width as u32, height as u32);
        encoder.write_header().unwrap().write_image_data(&pixels).unwrap();
    }
    let mut shown = vec![0; pixels.len()];
    let file = std::io::Cursor::new(std::fs::read(path).unwrap());
    png::Decoder::new(file).read_info().unwrap().next_frame(&mut shown).unwrap();
    assert!(shown == pixels);
}
