//! A program that uses all that the library crates of release 0.1.0 export. It only has to compile.
//!
//! An error here means that a user's program breaks too. Keep the old name in that crate's `compat` module, and
//! leave these files as they are.
#![allow(deprecated, dead_code, unused_imports, unused_parens, clippy::type_complexity)]

/// The type has these traits.
macro_rules! implements {
    ($type:ty: $($bounds:tt)+) => {{
        fn check<T: $($bounds)+>() {}
        check::<$type>();
    }};
}

/// The struct has these public fields, and may have more.
macro_rules! fields {
    ($name:ident { $($field:ident: $type:ty),* $(,)? }) => {{
        let value: $name = any();
        $(let _: *const $type = &raw const value.$field;)*
    }};
}

/// The enum has these variants, and may have more.
macro_rules! variants {
    ($name:ident {
        $($variant:ident $(($($item:ty),*))? $({ $($field:ident: $type:ty),* })?),* $(,)?
    }) => {
        $(let _: $name = $name::$variant $(($(any::<$item>()),*))? $({ $($field: any::<$type>()),* })?;)*
    };
}

/// The enum has exactly these variants, so that a match needs no wildcard.
macro_rules! all_variants {
    ($name:ident { $($variant:ident $(($($item:tt)*))? $({ $($field:tt)* })?),* $(,)? }) => {
        variants!($name { $($variant $(($($item)*))? $({ $($field)* })?),* });
        let ($($name::$variant { .. })|*) = any::<$name>();
    };
}

/// Each function can be called with these types, and gives that one.
macro_rules! functions {
    ($($name:ident($($argument:ty),*) $(.$await:tt)? $(-> $result:ty)?;)*) => {
        $(let _: ($($result)?) = $name($(any::<$argument>()),*)$(.$await)?;)*
    };
}

/// Like `functions`, for a type's own. A receiver is the first argument.
macro_rules! methods {
    ($type:ty { $($name:ident($($argument:ty),*) $(.$await:tt)? $(-> $result:ty)?;)* }) => {
        $(let _: ($($result)?) = <$type>::$name($(any::<$argument>()),*)$(.$await)?;)*
    };
}

mod agent_cards;
mod dispatch;
mod forge_mirror;
mod launchers;
mod ledger;
mod memory;
mod prelude;
mod workflows;
