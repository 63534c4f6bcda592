use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

/// Mostly the bytes that mean something.
fn awkward_bytes() -> impl Strategy<Value = Vec<u8>> {
    let special = vec![IAC, IAC, SB, SE, WILL, WONT, DO, DONT, 0, 1, b'\r', b'\n', option::COM_PORT];
    prop::collection::vec(prop_oneof![3 => prop::sample::select(special), 1 => any::<u8>()], 0..200)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn data_arrives_as_sent_in_text_and_binary_mode(data in awkward_bytes(), size in 1..9usize, binary: bool) {
        let options: &[u8] = if binary { &[option::BINARY] } else { &[] };
        let mut sender = Telnet::new(options, options).requesting(&[option::BINARY], &[]);
        let mut receiver = Telnet::new(options, options);
        prop_assert!(sender.settle_with(&mut receiver));
        prop_assert_eq!(sender.is_on(Side::Local, option::BINARY), binary);
        data.chunks(size).for_each(|piece| sender.send(piece));
        let expected = Vec::from_iter((!data.is_empty()).then_some(Event::Data(data)));
        prop_assert_eq!(receiver.receive_in_pieces(&sender.take_output(), size), expected);
    }

    #[test]
    fn any_stream_reads_the_same_however_it_is_split(bytes in awkward_bytes(), size in 1..9usize) {
        let [mut whole, mut split] = [(); 2].map(|()| Telnet::new(&[0], &[0, 1]));
        prop_assert_eq!(whole.receive(&bytes), split.receive_in_pieces(&bytes, size));
        prop_assert_eq!(whole.take_output(), split.take_output());
    }

    #[test]
    fn a_port_message_arrives_as_sent_either_way(code in 0..13u8, value in awkward_bytes(), baud: u32) {
        let sent = [&[code][..], value.get(..1).unwrap_or(&[IAC])].concat();
        let message = ComPort::decode(&sent).unwrap_or(ComPort::Baud(baud | 0xff));
        let (mut client, mut server) = (Telnet::port_client(), Telnet::port_server());
        prop_assert!(client.settle_with(&mut server));
        client.ask(&message);
        server.answer(&message);
        prop_assert_eq!(server.receive(&client.take_output()), [Event::ComPort(message.clone())]);
        prop_assert_eq!(client.receive(&server.take_output()), [Event::ComPort(message)]);
    }
}

#[test]
fn port_messages_have_the_codes_of_the_rfc() {
    let mut end = Telnet::new(&[], &[]);
    end.ask(&ComPort::Baud(0x1ff));
    end.answer(&ComPort::Control(control::BREAK_ON));
    assert_eq!(end.take_output(), b"\xff\xfa\x2c\x01\0\0\x01\xff\xff\xff\xf0\xff\xfa\x2c\x69\x05\xff\xf0");
}

#[test]
fn an_unknown_option_is_refused_and_a_repeat_is_not_answered() {
    let mut end = Telnet::new(&[], &[option::ECHO]);
    end.receive(&[IAC, DO, 39, IAC, WILL, 1, IAC, WILL, 1, IAC, WONT, 5]);
    assert_eq!(end.take_output(), [IAC, WONT, 39, IAC, DO, 1]);
}

#[test]
fn a_port_s_bytes_are_never_taken_for_text() {
    let mut server = Telnet::port_server();
    server.take_output();
    server.send(b"\r\n");
    assert_eq!(server.take_output(), b"\r\n");
    assert_eq!(server.receive(b"\r\0"), [Event::Data(b"\r\0".to_vec())]);
}

#[test]
fn a_subnegotiation_without_an_end_does_not_swallow_the_session() {
    let events = Telnet::new(&[], &[]).receive(&[&[IAC, SB][..], &[b'x'; 600], b"login:"].concat());
    assert!(matches!(&events[..], [Event::Data(data)] if data.ends_with(b"login:")));
}
