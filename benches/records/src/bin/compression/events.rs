//! JSON events like those of a shop's webhooks.

const KINDS: [&str; 5] = ["order.created", "order.paid", "order.shipped", "order.refunded", "cart.updated"];
const COUNTRIES: [&str; 6] = ["DE", "FR", "US", "GB", "NL", "JP"];

/// About 170 bytes, which depend only on `number`.
pub fn event(number: u64) -> String {
    let mut noise = number;
    let mut below = |count: u64| {
        noise = (noise ^ (noise >> 31)).wrapping_mul(0x9e37_79b9_7f4a_7c15).wrapping_add(1);
        (noise >> 24) % count
    };
    let (kind, country) = (KINDS[below(5) as usize], COUNTRIES[below(6) as usize]);
    let (time_ms, customer) = (1_790_000_000_000 + 20 * number + below(20), below(100_000));
    let (cents, sku, quantity) = (below(50_000), below(2000), 1 + below(4));
    format!(
        r#"{{"id":"evt_{number:010}","type":"{kind}","created":{time_ms},"customer":"cus_{customer:06}","amount":{cents},"country":"{country}","items":[{{"sku":"sku_{sku:04}","quantity":{quantity}}}]}}"#
    )
}
