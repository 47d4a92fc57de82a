//! Runs on the device that `GPU_DEVICE` names, or else on the best one.

use std::f64::consts::TAU;

use gpu_random::{Float, Philox, Random};
use gpu_runtime::{Buffer, Device, ErrorKind, Pod, Result, Stream};

/// Its last counter is only partly used.
const LEN: usize = 20_003;
const START: Philox = Philox { seed: 0x1234_5678_9abc, sequence: 5, offset: u32::MAX as u64 - 100 };

struct Rig(Stream, Random);

impl Rig {
    fn on(selector: &str) -> Self {
        let device = Device::open(selector).unwrap();
        Self(device.stream().unwrap(), Random::new(&device).unwrap())
    }

    fn made<T: Pod + Send + Sync>(
        &self,
        len: usize,
        fill: impl FnOnce(&mut Buffer<T>) -> Result<()>,
    ) -> Vec<T> {
        let mut buffer = self.0.alloc(len).unwrap();
        fill(&mut buffer).unwrap();
        self.0.download(&buffer).unwrap().wait().unwrap()
    }

    fn bits(&self, mut philox: Philox, len: usize) -> Vec<u32> {
        self.made(len, |it| self.1.bits(&self.0, &mut philox, it))
    }

    fn uniform<T: Float + Send + Sync>(&self, low: T, high: T) -> Vec<T> {
        self.made(LEN, |it| self.1.uniform(&self.0, &mut { START }, low, high, it))
    }

    fn normal<T: Float + Send + Sync>(&self, mean: T, deviation: T) -> Vec<T> {
        self.made(LEN, |it| self.1.normal(&self.0, &mut { START }, mean, deviation, it))
    }
}

/// The vectors are those of `kat_vectors` in D. E. Shaw Research's Random123.
#[test]
fn words_match_the_published_known_answers() {
    let rig = Rig::on("auto");
    for (seed, sequence, offset, expected) in [
        (0, 0, 0, [0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8]),
        (u64::MAX, u64::MAX, u64::MAX, [0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd]),
        (
            0x299f31d0_a4093822,
            0x03707344_13198a2e,
            0x85a308d3_243f6a88,
            [0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1],
        ),
    ] {
        assert_eq!(rig.bits(Philox { seed, sequence, offset }, 4), expected);
    }
}

#[test]
fn fills_go_on_where_the_last_one_ended_and_stay_in_their_view() {
    let (rig, mut philox) = (Rig::on("auto"), START);
    let pieces = rig.made(LEN + 1, |buffer| {
        rig.0.fill(&mut *buffer, 7)?;
        [0..0, 0..1000, 1000..LEN]
            .into_iter()
            .try_for_each(|range| rig.1.bits(&rig.0, &mut philox, buffer.slice_mut(range)?))
    });
    assert_eq!(pieces, [rig.bits(START, LEN), vec![7]].concat());
    assert_eq!(philox.offset, START.offset + LEN.div_ceil(4) as u64);
}

#[test]
fn floats_are_the_words_transformed() {
    fn check<T: Float + Send + Sync + From<f32>>(rig: &Rig, fractions: &[f64], tolerance: f64) {
        let uniform = rig.uniform(T::from(0.0), T::from(1.0));
        assert!(uniform.iter().zip(fractions).all(|(&found, &expected)| found.into() == expected));
        for (at, found) in rig.normal(T::from(1.0), T::from(2.0)).into_iter().enumerate() {
            let (radius, angle) =
                ((-2.0 * (1.0 - fractions[at & !1]).ln()).sqrt(), TAU * fractions[at | 1]);
            let expected = 1.0 + 2.0 * radius * [angle.cos(), angle.sin()][at % 2];
            assert!(
                (found.into() - expected).abs() < tolerance,
                "{at}: {} is not {expected}",
                found.into()
            );
        }
    }
    let rig = Rig::on("auto");
    let words = rig.bits(START, 2 * LEN + 2);
    let single = words.iter().map(|word| f64::from(word >> 8) / 2f64.powi(24));
    check::<f32>(&rig, &Vec::from_iter(single), 3e-6);
    let double = words
        .chunks(2)
        .map(|it| ((u64::from(it[1]) << 32 | u64::from(it[0])) >> 11) as f64 / 2f64.powi(53));
    check::<f64>(&rig, &Vec::from_iter(double), 2e-14);
}

/// The sums are pinned, so that no backend and no later version can change a seed's numbers.
#[test]
fn every_backend_gives_the_same_bits() {
    fn sum<T: Pod>(values: Vec<T>) -> u64 {
        let words = bytemuck::cast_slice::<_, u32>(&values).iter();
        words.fold(0, |sum: u64, &word| (sum ^ u64::from(word)).wrapping_mul(0x100_0000_01b3))
    }
    let rig = Rig::on("auto");
    let sums = [
        sum(rig.uniform(-0.3f32, 1.7)),
        sum(rig.uniform(-0.3f64, 1.7)),
        sum(rig.normal(0.1f32, 0.7)),
        sum(rig.normal(0.1f64, 0.7)),
    ];
    assert_eq!(
        sums,
        [17938915988326693434, 13870017821787670592, 9006315661481796348, 64485815131809684]
    );
}

#[test]
fn the_top_of_a_narrow_range_never_comes() {
    let low = 1e6f32;
    assert!(Rig::on("auto").uniform(low, low.next_up()).iter().all(|&it| it == low));
}

#[test]
fn a_distribution_that_does_not_exist_is_refused_and_uses_no_numbers() {
    let (Rig(stream, random), mut philox) = (Rig::on("auto"), START);
    let mut x = stream.alloc::<f32>(4).unwrap();
    for (first, second) in [(1.0, -1.0), (f32::NAN, 1.0), (0.0, f32::INFINITY)] {
        let uniform = random.uniform(&stream, &mut philox, first, second, &mut x);
        let normal = random.normal(&stream, &mut philox, first, second, &mut x);
        assert_eq!(
            [uniform, normal].map(|it| it.unwrap_err().kind()),
            [ErrorKind::InvalidArgument; 2]
        );
    }
    assert!(random.uniform(&stream, &mut philox, f32::MIN, f32::MAX, &mut x).is_err());
    assert_eq!(philox, START);
}
