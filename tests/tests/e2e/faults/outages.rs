use std::time::Duration;

use anyhow::Result;
use nhiguard_tests::{Guard, Replica};

use super::{DENY, blocked, is_refused, snapshot, until_refused};
use crate::steal;

/// Longer than any cache, Lease or back-off of ours.
const OUTAGE: Duration = Duration::from_secs(125);

struct Shop {
    guard: Guard,
    /// The first is blocked from the start, and the last is never stolen from.
    cart: Vec<Replica>,
    innocent: Vec<Replica>,
}

impl Shop {
    async fn open() -> Result<Self> {
        let guard = Guard::start(DENY).await?;
        let (cart, innocent) = (guard.deploy("cart", 3, "").await?, guard.deploy("innocent", 1, "").await?);
        steal(&cart[0]).await?;
        until_refused(&guard, &cart[0], true).await?;
        Ok(Self { guard, cart, innocent })
    }

    async fn sit_out(&self) -> Result<()> {
        for _ in 0..OUTAGE.as_secs() {
            assert!(is_refused(&self.guard, &self.cart[0]).await? && !is_refused(&self.guard, &self.cart[2]).await?);
            // These fail while the API server is away.
            _ = tokio::join!(self.cart[2].caller.work(), self.innocent[0].caller.work());
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        Ok(())
    }

    async fn catches_the_second_theft(&self) -> Result<()> {
        until_refused(&self.guard, &self.cart[1], true).await?;
        assert!(is_refused(&self.guard, &self.cart[0]).await? && !is_refused(&self.guard, &self.cart[2]).await?);
        assert_eq!(blocked(&snapshot(&self.guard).await?), ["system:serviceaccount:shop:cart".to_owned()].into());
        assert_eq!(self.guard.metric("nhiguard_gaps_total").await?, 0.0);
        Ok(())
    }
}

async fn without_the_operator(mut shop: Shop) -> Result<()> {
    shop.guard.operator.kill();
    steal(&shop.cart[1]).await?;
    shop.sit_out().await?;
    shop.guard.operator.restart()?;
    shop.catches_the_second_theft().await
}

async fn without_the_api_server(mut shop: Shop) -> Result<()> {
    shop.guard.cluster.api_server.kill();
    shop.sit_out().await?;
    shop.guard.cluster.api_server.restart()?;
    shop.guard.cluster.until_ready().await?;
    steal(&shop.cart[1]).await?;
    shop.catches_the_second_theft().await
}

/// In two clusters at once, since it is nearly all waiting.
#[tokio::test(flavor = "multi_thread")]
async fn blocks_hold_and_nothing_is_missed_with_the_operator_or_the_api_server_away() -> Result<()> {
    let (first, second) = (Shop::open().await?, Shop::open().await?);
    tokio::try_join!(without_the_operator(first), without_the_api_server(second)).map(drop)
}
