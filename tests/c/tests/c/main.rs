//! The C and C++ library as its users meet it: installed in a prefix outside the checkout.

mod abi;
mod examples;
mod faults;
mod header;
mod installing;
mod prefix;
mod programs;
mod released;
