//! Tests of how quantities are read and printed, and that the random generator never changes.

use std::time::Duration;

use testbed_units::{Address, Bytes, Contrast, Rate, Seed, Share, parse_duration};

#[test]
fn every_spelling_of_a_rate_is_the_same_rate() {
    let spellings = [
        "100Mbit",
        "100Mbps",
        "100 Mbit/s",
        "12.5MB/s",
        "100mbit",
        "100MBIT",
        "100mbps",
        "100Mb/s",
        " 0.1 Gbit ",
        "12.5 MBps",
        "1e8 bit/s",
        "100_000 kbit",
        "100\u{a0}Mbits/sec",
    ];
    for text in spellings {
        assert_eq!(
            text.parse(),
            Ok(Rate::from_bits_per_second(100_000_000)),
            "{text}"
        );
    }
}

#[test]
fn decimal_and_binary_prefixes_differ() {
    assert_eq!("8MB".parse(), Ok(Bytes(8_000_000)));
    assert_eq!("8 MiB".parse(), Ok(Bytes(8 << 20)));
    assert_eq!("400KB".parse(), Ok(Bytes(400_000)));
    assert_eq!(parse_duration("1.5 ms"), Ok(Duration::from_micros(1500)));
    assert_eq!("0.5 %".parse(), Ok(Share(0.005)));
}

#[test]
fn unclear_quantities_are_refused_with_a_remedy() {
    let refusal = |text: &str| text.parse::<Rate>().unwrap_err().to_string();
    assert!(refusal("100").contains("needs a unit; write 100Mbit"));
    assert!(refusal("100mb/s").contains("write 100Mbit or 100MB/s"));
    assert!(refusal("100MiB").contains("write 100Mibit or 100MiB/s"));
    assert!(refusal("100kib").contains("write 100Kibit or 100KiB/s"));
    assert!(refusal("100M").contains("ambiguous"));
    assert!(refusal("1,5Mbit").contains("comma"));
    assert!(refusal("-1Mbit").contains("negative"));
    assert!(refusal("1e400Mbit").contains("too large"));
    assert!(refusal("5ms").contains("not a unit of rate"));

    let size_refusal = "512M".parse::<Bytes>().unwrap_err().to_string();
    assert!(size_refusal.contains("512MB or 512MiB"));
}

#[test]
fn printed_quantities_read_back_within_their_precision() {
    let mut rng = Seed(1).rng();
    for _ in 0..5000 {
        // The shift spreads the values over every order of magnitude up to terabytes.
        let value = rng.next_u64() >> (20 + rng.below(44));
        let printed_size = Bytes(value).to_string();
        let printed_rate = Rate::from_bits_per_second(value).to_string();
        let size: Bytes = printed_size.parse().unwrap();
        let rate: Rate = printed_rate.parse().unwrap();
        // Printing loses the most just above a prefix, where 1.005 rounds by about a part in 200.
        assert!(
            size.0.abs_diff(value) <= value / 190,
            "{value} came back as {size:?}"
        );
        assert_eq!(rate.bits_per_second(), size.0);
    }
}

#[test]
fn arbitrary_text_is_read_or_refused_with_a_reason() {
    let pieces = [
        "1", "0.", "e", "-", "M", "i", "B", "bit", "/s", "é", " ", "%", "k", "µs", "ps",
    ];
    let mut rng = Seed(2).rng();
    for _ in 0..20_000 {
        let mut text = String::new();
        for _ in 0..rng.below(6) {
            let piece = *rng.pick(&pieces);
            text.push_str(piece);
        }
        let errors = [
            text.parse::<Rate>().err(),
            text.parse::<Bytes>().err(),
            text.parse::<Share>().err(),
            parse_duration(&text).err(),
        ];
        for error in errors.iter().flatten() {
            assert!(error.to_string().len() > 10, "{text:?}");
        }
    }
}

#[test]
fn the_generator_is_splitmix64() {
    assert_eq!(Seed(0).rng().next_u64(), 0xe220_a839_7b1d_cdaf);
}

#[test]
fn a_size_is_in_bytes_whatever_its_case() {
    for text in ["100MB", "100Mb", "100mb"] {
        assert_eq!(text.parse(), Ok(Bytes(100_000_000)), "{text}");
    }
    assert!("100Mbit".parse::<Bytes>().is_err());
}

#[test]
fn a_quantity_reads_differently_from_its_limit() {
    let limit = Bytes(2_000_000_000);
    assert_eq!(Contrast::of(Bytes(2_512_345_678), limit).value, "2.51 GB");
    let close = Contrast::of(Bytes(2_000_000_001), limit);
    assert_eq!([close.value, close.limit], ["2.000000001 GB", "2 GB"]);
    let under_a_prefix = Contrast::of(Bytes(999_990), Bytes(1_000_000));
    assert_eq!(under_a_prefix.value, "999.99 kB");

    let mut rng = Seed(3).rng();
    for _ in 0..5000 {
        let number = rng.next_u64() >> (1 + rng.below(63));
        let value = Rate::from_bits_per_second(number + 1);
        let limit = Rate::from_bits_per_second(number);
        for contrast in [
            Contrast::of(value, limit),
            Contrast::of_disk_rates(value, limit),
        ] {
            assert_ne!(contrast.value, contrast.limit);
        }
    }
}

#[test]
fn any_prefix_length_has_a_network() {
    let ip = [10, 1, 2, 3].into();
    let network = |prefix| Address { ip, prefix }.network().ipv4().unwrap().octets();
    assert_eq!(network(0), [0; 4]);
    assert_eq!(network(16), [10, 1, 0, 0]);
    assert_eq!([32, 33, 255].map(network), [[10, 1, 2, 3]; 3]);
}
