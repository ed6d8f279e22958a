//! Two macros that write both the parser and the emitter from one list, so that the two cannot
//! disagree. In both lists, `+ pad(2)` says that two bytes of padding follow.
//!
//! They serve the simple cases. A structure that has a length field or a text implements
//! [`Codec`](crate::codec::Codec) by hand, with `skip` and `put_padding` for its padding.

/// Implements `Codec` for a struct, from its fields in their order on the wire.
///
/// `layout!(TableMod { table + pad(3), config })` parses by reading `table`, skipping three bytes
/// and reading `config`, and emits the same way. A tuple struct's fields are `0`, `1` and so on.
macro_rules! layout {
    ($name:ident { $($field:tt $(+ pad($padding:literal))?),* $(,)? }) => {
        impl $crate::codec::Codec for $name {
            fn parse(reader: &mut $crate::codec::Reader) -> $crate::codec::Parsed<Self> {
                Ok(Self {
                    $($field: {
                        let value = reader.read()?;
                        $(reader.skip($padding)?;)?
                        value
                    }),*
                })
            }

            fn emit(&self, out: &mut Vec<u8>) {
                $(
                    $crate::codec::Codec::emit(&self.$field, out);
                    $($crate::codec::put_padding(out, $padding);)?
                )*
            }
        }
    };
}
pub(crate) use layout;

/// Gives an enum the methods `kind`, `parse_body` and `emit_body`, from the type number of each
/// variant. The caller reads and writes the header, which holds that number.
///
/// `15 => SetMplsTtl(ttl) + pad(3)` says that the body of type 15 is the variant's value and then
/// three bytes of padding. A variant has at most one value, and any name will do for it.
macro_rules! variant_layouts {
    ($name:ident: $integer:ty {
        $($kind:tt => $variant:ident $(($value:ident))? $(+ pad($padding:literal))?),* $(,)?
    }) => {
        impl $name {
            /// The variant's type number.
            pub(crate) fn kind(&self) -> $integer {
                match self {
                    $(Self::$variant { .. } => $kind),*
                }
            }

            /// Returns `None` if no variant has the type number `kind`. Of several, the first wins.
            #[allow(unreachable_patterns)]
            pub(crate) fn parse_body(
                kind: $integer,
                reader: &mut $crate::codec::Reader,
            ) -> $crate::codec::Parsed<Option<Self>> {
                match kind {
                    $($kind => {
                        $(let $value = reader.read()?;)?
                        $(reader.skip($padding)?;)?
                        Ok(Some(Self::$variant $(($value))?))
                    })*
                    _ => Ok(None),
                }
            }

            pub(crate) fn emit_body(&self, out: &mut Vec<u8>) {
                match self {
                    $(Self::$variant $(($value))? => {
                        $($crate::codec::Codec::emit($value, out);)?
                        $($crate::codec::put_padding(out, $padding);)?
                    })*
                }
            }
        }
    };
}
pub(crate) use variant_layouts;
