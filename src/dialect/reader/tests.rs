use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::{Reader, Settings};
use crate::dialect::{Mode, Profiles, Sighting, State};

fn built_in() -> Arc<Profiles> {
    Arc::new(Profiles::load(None).unwrap())
}

fn reader(profiles: &Arc<Profiles>, profile: &str) -> Reader {
    Reader::new(Settings {
        profiles: profiles.clone(),
        profile: profiles.get(profile).cloned(),
        encoding: None,
    })
}

fn sight(reader: &mut Reader, text: impl AsRef<[u8]>) -> Sighting {
    reader.feed(text.as_ref(), Instant::now());
    reader.sighting(Instant::now() + Duration::from_secs(30))
}

#[test]
fn each_platforms_prompts_have_their_modes_named_or_not() {
    use Mode::{Bootloader, Config, Other, Privileged, Shell, User};
    let profiles = built_in();
    let _compiled_once = reader(&profiles, "auto");
    let table: [(&str, &[(&str, Mode)]); 21] = [
        ("cisco-ios", &[("r1>", User), ("r1#", Privileged), ("r1(config-if)#", Config), ("r1(tcl)#", Other)]),
        (
            "cisco-nxos",
            &[
                ("n1# ", Privileged),
                ("n1(maint-mode)# ", Privileged),
                ("n1(config)# ", Config),
                ("loader>", Bootloader),
            ],
        ),
        ("cisco-iosxr", &[("RP/0/RSP0/CPU0:r1#", Privileged), ("RP/0/RP0/CPU0:r1(admin-config)#", Config)]),
        ("cisco-asa", &[("fw> ", User), ("fw/ctx/act# ", Privileged), ("fw/ctx(config)# ", Config)]),
        ("arista-eos", &[("e1#", Privileged), ("e1(config-s-a)#", Config), ("Aboot#", Bootloader)]),
        ("junos", &[("ops@mx> ", User), ("ops@mx# ", Config)]),
        ("aruba-cx", &[("cx# ", Privileged), ("cx(config-vlan-2)# ", Config)]),
        ("procurve", &[("hp> ", User), ("hp(vlan-10)# ", Config)]),
        ("huawei-vrp", &[("<hw>", User), ("HRP_M[~hw-aaa]", Config)]),
        ("comware", &[("<h3c>", User), ("[h3c-vlan2]", Config)]),
        ("fortios", &[("fg # ", Privileged), ("fg~ $ ", Privileged), ("fg (port1) # ", Config)]),
        ("panos", &[("ops@pa(active)> ", User), ("ops@pa# ", Config)]),
        ("routeros", &[("[ops@mt] > ", Privileged), ("[ops@mt] /ip address> ", Config)]),
        ("vyos", &[("vyos@r1:~$ ", User), ("vyos@r1# ", Config)]),
        ("frr", &[("frr> ", User), ("frr(config-router)# ", Config)]),
        ("yamaha-rtx", &[("> ", User), ("# ", Config), ("pp1# ", Config), ("RTX810> ", User)]),
        ("nec-ix", &[("ix# ", Privileged), ("ix(config)# ", Config)]),
        ("allied-awplus", &[("awplus>", User), ("awplus(config)#", Config)]),
        (
            "linux",
            &[
                ("root@h:~# ", Shell),
                ("root@h:~ # ", Shell),
                ("/ # ", Shell),
                ("h:/tmp# ", Shell),
                ("[u@h ~]$ ", Shell),
            ],
        ),
        ("u-boot", &[("=> ", Bootloader), ("U-Boot> ", Bootloader)]),
        ("rommon", &[("rommon 12 > ", Bootloader), ("rommon #0>", Bootloader), ("switch: ", Bootloader)]),
    ];
    for (name, prompts) in table {
        for (mut reader, &(prompt, mode)) in
            prompts.iter().flat_map(|p| [(reader(&profiles, name), p), (reader(&profiles, "auto"), p)])
        {
            assert_eq!(sight(&mut reader, prompt).state, State::Prompt, "{prompt}");
            let candidates = reader.platform().candidates;
            assert!(
                candidates.iter().any(|c| c.profile.name == name && c.mode == Some(mode)),
                "{name} {prompt}"
            );
        }
    }
}

#[test]
fn a_prompt_foreign_to_the_named_profile_has_no_known_mode() {
    let sighting = sight(&mut reader(&built_in(), "cisco-ios"), "root@other:~# ");
    assert_eq!((sighting.state, sighting.mode), (State::Prompt, Some(Mode::Other)));
}

#[test]
fn a_prompt_from_before_a_restart_keeps_its_identity_but_must_be_seen_again() {
    let mut reader = reader(&built_in(), "auto");
    sight(&mut reader, "banner\r\nsw1(config)#");
    reader.interrupted();
    let sighting = sight(&mut reader, "");
    assert_eq!((sighting.state, sighting.identity.as_deref()), (State::Unknown, Some("sw1(config)#")));
    assert_eq!(sight(&mut reader, "\r\nsw1(config)#").state, State::Prompt);
}

#[test]
fn an_owners_profile_is_used_and_a_faulty_one_is_refused_with_its_cause() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join("pdu")).unwrap();
    let load = |text: &str| {
        std::fs::write(folder.path().join("pdu/console.toml"), text).unwrap();
        Profiles::load(Some(folder.path()))
    };
    let profiles =
        Arc::new(load("prompts = [{ pattern = 'pdu ready', mode = 'user' }]\npagers = ['<next>']").unwrap());
    let mut reader = reader(&profiles, "auto");
    assert_eq!(sight(&mut reader, "pdu ready ").mode, Some(Mode::User));
    assert_eq!(sight(&mut reader, "\r\n<next>").state, State::Pager);
    for (text, cause) in [
        ("pagers = ['(']", "unclosed"),
        ("logs = ['x*']", "needs no text"),
        ("pager = []", "pagers"),
        ("encoding = 'x'", "WHATWG"),
    ] {
        assert!(load(text).unwrap_err().to_string().contains(cause), "{text}");
    }
}

#[test]
fn any_split_of_any_stream_gives_the_same_state() {
    let parts: [&[u8]; 14] = [
        b"sw1#",
        b"\r\n",
        b"\r\n",
        b"\r",
        b"show x",
        b" --More-- ",
        b"Sure? [y/n]",
        b"login: ",
        b"\x08",
        b"\x1b[K",
        b"\xe8\xa1",
        b"\xff",
        b"[   12.345678] eth0: up",
        "語".as_bytes(),
    ];
    let (profiles, now) = (built_in(), Instant::now());
    let _compiled_once = reader(&profiles, "auto");
    for seed in 0..300 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let bytes: Vec<u8> = (0..12).flat_map(|_| rng.choice(parts).unwrap()).copied().collect();
        let [whole, split] = [bytes.len(), rng.usize(1..6)].map(|size| {
            let mut reader = reader(&profiles, "auto");
            bytes.chunks(size).for_each(|piece| reader.feed(piece, now));
            reader.sighting(now + Duration::from_secs(600))
        });
        assert_eq!(whole, split, "seed {seed}");
    }
}
