//! A command that carries its own idempotency key, as on a queue and in `POST /v1/commands`.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

use compact_str::CompactString;
use serde::de::value::{MapAccessDeserializer, StrDeserializer};
use serde::de::{DeserializeSeed, Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use utoipa::openapi::schema::{KnownFormat, ObjectBuilder, SchemaFormat, Type};
use utoipa::openapi::{RefOr, Schema};
use utoipa::{PartialSchema, ToSchema};
use uuid::Uuid;

use super::{
    Adjustment, Code, Command, Confirmation, NewOrder, OrderEdit, Problem, Refund, Shipping, Sku,
    Transition,
};

/// An idempotency key and one action. `ship`, `refund` and `adjust` need an admin key.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = Command)]
pub struct KeyedCommand {
    #[schema(min_length = 1, max_length = 255)]
    idempotency_key: String,
    place: Option<NewOrder>,
    confirm: Option<ConfirmCommand>,
    cancel: Option<CancelCommand>,
    edit: Option<EditCommand>,
    ship: Option<ShipCommand>,
    refund: Option<RefundCommand>,
    adjust: Option<AdjustCommand>,
}

impl KeyedCommand {
    /// The idempotency key and the command, if the caller may send it.
    pub fn split(self, is_by_admin: bool) -> Result<(String, Command), Problem> {
        let for_all = [
            self.place.map(Command::Place),
            self.confirm
                .map(|it| Command::Order(it.0, Transition::Confirm(it.1))),
            self.cancel
                .map(|it| Command::Order(it.0, Transition::Cancel)),
            self.edit.map(|it| Command::edit(it.0, it.1, is_by_admin)),
        ];
        let for_admins = [
            self.ship
                .map(|it| Command::Order(it.0, Transition::Ship(it.1))),
            self.refund
                .map(|it| Command::Order(it.0, Transition::Refund(it.1))),
            self.adjust.map(|it| Command::Adjust(it.0, it.1)),
        ];
        if !is_by_admin && for_admins.iter().any(Option::is_some) {
            let detail = "ship, refund and adjust need an admin key, over HTTP";
            return Err(Code::Forbidden.because(detail));
        }
        let mut given = for_all.into_iter().chain(for_admins).flatten();
        match (given.next(), given.next()) {
            (Some(command), None) => Ok((self.idempotency_key, command)),
            _ => Err(Code::InvalidRequest
                .because("give one of place, confirm, cancel, edit, ship, refund and adjust")),
        }
    }
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NoFields {}

/// A route's body, with the route's path parameter as one more field.
macro_rules! action {
    ($name:ident($field:literal: $target:ty = $schema:expr, $body:ty)) => {
        struct $name($target, #[allow(dead_code)] $body);

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                let (target, body) = from.deserialize_map(ActionVisitor($field, PhantomData))?;
                Ok(Self(target, body))
            }
        }

        impl PartialSchema for $name {
            fn schema() -> RefOr<Schema> {
                let mut schema = <$body>::schema();
                if let RefOr::T(Schema::Object(object)) = &mut schema {
                    object.properties.insert($field.into(), $schema);
                    object.required.push($field.into());
                    object.examples.clear();
                }
                schema
            }
        }

        impl ToSchema for $name {
            fn name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn schemas(schemas: &mut Vec<(String, RefOr<Schema>)>) {
                <$body>::schemas(schemas);
            }
        }
    };
}

action!(ConfirmCommand("order_id": Uuid = uuid_schema(), Confirmation));
action!(CancelCommand("order_id": Uuid = uuid_schema(), NoFields));
action!(EditCommand("order_id": Uuid = uuid_schema(), OrderEdit));
action!(ShipCommand("order_id": Uuid = uuid_schema(), Shipping));
action!(RefundCommand("order_id": Uuid = uuid_schema(), Refund));
action!(AdjustCommand("sku": Sku = Sku::schema(), Adjustment));

fn uuid_schema() -> RefOr<Schema> {
    let format = SchemaFormat::KnownFormat(KnownFormat::Uuid);
    ObjectBuilder::new()
        .schema_type(Type::String)
        .format(Some(format))
        .into()
}

/// `#[serde(flatten)]` would do the same, but its errors do not name the field at fault.
struct ActionVisitor<T, B>(&'static str, PhantomData<(T, B)>);

impl<'de, T: Deserialize<'de>, B: Deserialize<'de>> Visitor<'de> for ActionVisitor<T, B> {
    type Value = (T, B);

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON object")
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<(T, B), A::Error> {
        let mut rest = WithoutField {
            map,
            name: self.0,
            value: None,
        };
        let body = B::deserialize(MapAccessDeserializer::new(&mut rest))?;
        Ok((
            rest.value.ok_or_else(|| Error::missing_field(self.0))?,
            body,
        ))
    }
}

/// Keeps one field of a map, and passes on the others.
struct WithoutField<A, T> {
    map: A,
    name: &'static str,
    value: Option<T>,
}

impl<'de, A: MapAccess<'de>, T: Deserialize<'de>> MapAccess<'de> for WithoutField<A, T> {
    type Error = A::Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, A::Error> {
        while let Some(key) = self.map.next_key::<CompactString>()? {
            if key != self.name {
                return seed.deserialize(StrDeserializer::new(&key)).map(Some);
            }
            if self.value.replace(self.map.next_value()?).is_some() {
                return Err(Error::duplicate_field(self.name));
            }
        }
        Ok(None)
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, A::Error> {
        self.map.next_value_seed(seed)
    }
}
