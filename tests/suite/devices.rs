//! The two variants of a test get the device that they are named after.

use warpgrain_bridge::{Bridge, Device};

warpgrain_tests::on_both_devices! {
    async fn a_test_gets_the_device_in_its_name(device: Device) {
        let opened = Bridge::new(device).unwrap().device();
        let test = std::thread::current().name().unwrap().to_owned();
        assert!(test.ends_with(&format!("::{opened}")), "{test} ran on {opened}");
    }
}
