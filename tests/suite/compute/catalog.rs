//! Kernels by name.

use futures::future::try_join_all;
use warpgrain::{Bridge, ComputeBuffer, ComputeError, Context, Device, KernelSource, Silo, grain};

use super::fixtures::add;

#[derive(Default)]
struct Adder;

#[grain(key = u32)]
impl Adder {
    async fn add_key(
        &self,
        values: Vec<u32>,
        cx: &Context<Self>,
    ) -> Result<Vec<u32>, ComputeError> {
        let mut kernel = cx.bridge().catalog().get("add").await?;
        kernel.set_argument(1, *cx.key())?;
        let a = ComputeBuffer::from_slice(cx.bridge(), &values).await?;
        let sum = ComputeBuffer::zeroed(cx.bridge(), a.len()).await?;
        kernel.set_argument(0, &a)?.set_argument(2, &sum)?.launch().await?;
        sum.read().await
    }
}

super::load::alone_and_under_load! {
    async fn many_grains_share_one_compilation_and_no_arguments(device: Device) {
        let silo = Silo::builder().device(device).grain::<Adder>().start().await.unwrap();
        let catalog = silo.bridge().catalog();
        catalog.register("add", add::KERNEL).unwrap();
        assert_eq!(catalog.loads(), 0);

        let sums = try_join_all((0..100).map(|key| silo.grain::<Adder>(key).add_key(vec![1, 2])));
        for (key, sum) in (0..).zip(sums.await.unwrap()) {
            assert_eq!(sum.unwrap(), [key + 1, key + 2]);
        }
        assert_eq!(catalog.loads(), 1);
        silo.shutdown().await.unwrap();
    }

    async fn names_are_unique_and_failures_are_not_kept(device: Device) {
        let bridge = Bridge::new(device).unwrap();
        let catalog = bridge.catalog();
        // SAFETY: it is never launched.
        let broken = unsafe { KernelSource::cuda("not CUDA", "broken") };
        catalog.register("kernel", broken).unwrap();
        let again = catalog.register("kernel", add::KERNEL);
        assert!(matches!(again, Err(ComputeError::DuplicateKernel { .. })));
        let unknown = catalog.get("kernal").await.unwrap_err();
        assert!(matches!(unknown, ComputeError::UnknownKernel { known, .. } if known == ["kernel"]));

        assert!(catalog.get("kernel").await.is_err() && catalog.get("kernel").await.is_err());
        assert_eq!(catalog.loads(), 2);
        assert!(catalog.remove("kernel") && !catalog.remove("kernel"));
        catalog.register("kernel", add::KERNEL).unwrap();
        // One that asks and leaves does not spoil it for the next.
        let _ = futures::poll!(Box::pin(catalog.get("kernel")));
        assert_eq!((catalog.get("kernel").await.unwrap().name(), catalog.loads()), ("add", 3));
    }
}

#[test]
fn a_full_catalog_refuses_until_a_kernel_is_removed() {
    let bridge = Bridge::new(Device::Cpu).unwrap();
    let register = |number: u32| bridge.catalog().register(number.to_string(), add::KERNEL);
    (0..65_536).try_for_each(register).unwrap();
    assert!(matches!(register(65_536), Err(ComputeError::CatalogFull { .. })));
    assert!(bridge.catalog().remove("7") && register(65_536).is_ok());
}
