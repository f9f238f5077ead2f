//! What people are shown. Words are made here, when they are needed, and nowhere else.

pub mod exceptions;
pub mod readiness;
pub mod view;
pub mod words;
