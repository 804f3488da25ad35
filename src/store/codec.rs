//! How domain values travel to and from Postgres.

use chrono::{DateTime, Utc};
use serde_json::value::RawValue;
use sqlx::encode::IsNull;
use sqlx::error::BoxDynError;
use sqlx::postgres::{PgArgumentBuffer, PgHasArrayType, PgRow, PgTypeInfo, PgValueRef};
use sqlx::types::Json;
use sqlx::{Decode, Encode, FromRow, Postgres, Row, Type};

use crate::domain::{Counters, Label, Order, OrderDetails, Rules, Sku, Status, Stock, Time};

macro_rules! stored_as {
    ($ours:ty, $theirs:ty, $to:expr, $from:expr) => {
        impl Type<Postgres> for $ours {
            fn type_info() -> PgTypeInfo {
                <$theirs as Type<Postgres>>::type_info()
            }
        }

        impl PgHasArrayType for $ours {
            fn array_type_info() -> PgTypeInfo {
                <$theirs>::array_type_info()
            }
        }

        impl Encode<'_, Postgres> for $ours {
            fn encode_by_ref(&self, buffer: &mut PgArgumentBuffer) -> Result<IsNull, BoxDynError> {
                Encode::<Postgres>::encode($to(self), buffer)
            }
        }

        impl Decode<'_, Postgres> for $ours {
            fn decode(value: PgValueRef<'_>) -> Result<Self, BoxDynError> {
                let decoded: Result<Self, String> =
                    $from(<$theirs as Decode<Postgres>>::decode(value)?);
                Ok(decoded?)
            }
        }
    };
}

stored_as!(Sku, &str, Sku::as_str, Sku::new);
stored_as!(Label, &str, Label::as_str, Label::new);
stored_as!(Time, DateTime<Utc>, |time: &Time| time.get(), |time| Ok(
    Time::from(time)
));
stored_as!(Status, &str, |status: &Status| status.name(), |name| {
    let status = Status::ALL.into_iter().find(|status| status.name() == name);
    status.ok_or_else(|| format!("unknown order status {name}"))
});

/// The columns that a [`Stock`] is read from, in order.
macro_rules! stock_columns {
    () => {
        "total, held, sold, shipped, version, sku, rules"
    };
}

/// The columns that an [`Order`] is read from, in order.
macro_rules! order_columns {
    () => {
        "id, status::text, customer, reference, lines, created_at, expires_at, details, version, events"
    };
}

pub(super) use {order_columns, stock_columns};

/// The first four columns of `row`.
pub(super) fn counters(row: &PgRow) -> sqlx::Result<Counters> {
    Ok(Counters::new(
        row.try_get(0)?,
        row.try_get(1)?,
        row.try_get(2)?,
        row.try_get(3)?,
    ))
}

impl FromRow<'_, PgRow> for Stock {
    fn from_row(row: &PgRow) -> sqlx::Result<Self> {
        Ok(Self {
            counters: counters(row)?,
            version: row.try_get(4)?,
            sku: row.try_get(5)?,
            rules: row.try_get::<Json<Rules>, _>(6)?.0.into(),
            rules_json: row.try_get::<Json<&RawValue>, _>(6)?.get().into(),
        })
    }
}

impl FromRow<'_, PgRow> for Order {
    fn from_row(row: &PgRow) -> sqlx::Result<Self> {
        let details: Option<Json<OrderDetails>> = row.try_get(7)?;
        Ok(Self {
            id: row.try_get(0)?,
            status: row.try_get(1)?,
            customer: row.try_get(2)?,
            reference: row.try_get(3)?,
            lines: row.try_get::<Json<_>, _>(4)?.0,
            created_at: row.try_get(5)?,
            expires_at: row.try_get(6)?,
            details: details.unwrap_or_default().0,
            version: row.try_get(8)?,
            events: row.try_get(9)?,
        })
    }
}

/// Text that is bound as another type with the same wire format. Citus refuses to cast a column
/// inside `UPDATE ... FROM`.
macro_rules! bound_as {
    ($name:ident($text:ty), $type:expr, $array:expr) => {
        pub(super) struct $name(pub $text);

        impl Type<Postgres> for $name {
            fn type_info() -> PgTypeInfo {
                $type
            }
        }

        impl PgHasArrayType for $name {
            fn array_type_info() -> PgTypeInfo {
                $array
            }
        }

        impl Encode<'_, Postgres> for $name {
            fn encode_by_ref(&self, buffer: &mut PgArgumentBuffer) -> Result<IsNull, BoxDynError> {
                Encode::<Postgres>::encode_by_ref(&self.0, buffer)
            }
        }
    };
}

bound_as!(
    JsonText(String),
    PgTypeInfo::with_name("json"),
    PgTypeInfo::array_of("json")
);
bound_as!(
    StatusEnum(Status),
    PgTypeInfo::with_name("order_status"),
    PgTypeInfo::array_of("order_status")
);
