"""Hints from a column's name. They decide only where its values are inconclusive."""

import re

_ID_TOKENS = {"id", "uid", "uuid", "guid", "key", "no", "nr", "nbr", "number", "ref", "index"}
ID_SUFFIXES = "nummer", "numero"  # As in `Kundennummer`.
_CODE_TOKENS = {"id", "code", "zip", "zipcode", "postcode", "sku"}
AMBIGUOUS_TOKENS = {"key", "index"}  # These may name a measurement as well as an id.
_RECORD_TOKENS = {"row", "record", "order", "transaction", "loan", "claim", "case", "visit"}
ENTITY_TOKENS = {"customer", "cust", "client", "patient", "person", "user", "account", "acct"}
ENTITY_TOKENS |= {"member", "subject", "employee", "emp", "student", "participant", "household"}
ENTITY_TOKENS |= {"driver", "player", "subscriber", "borrower", "login", "username", "policy"}
ENTITY_TOKENS |= {"device", "machine", "engine", "unit", "serial", "vehicle", "vin", "sensor"}
ENTITY_TOKENS |= {"meter", "card", "asset"}
# A catalog column has the same levels in new data, whatever the format of its values.
_CATALOG_TOKENS = {"product", "item", "sku", "brand", "model", "shop", "store", "merchant"}
_CATALOG_TOKENS |= {"branch", "country", "state", "region", "city", "town", "district", "area"}
_CATALOG_TOKENS |= {"zip", "zipcode", "postcode", "code", "type", "category", "status", "class"}
_CATALOG_TOKENS |= {"role", "department", "occupation", "job", "industry", "diagnosis"}
_CATALOG_TOKENS |= {"segment", "band", "grade", "season"}
_CALENDAR_TOKENS = {"year", "quarter", "month", "week", "day", "hour", "period", "date", "time"}
_PERSON_TOKENS = {"customer", "client", "patient", "person", "user", "member", "employee"}
_PERSON_TOKENS |= {"student", "agent", "rep", "owner", "manager", "doctor", "physician", "nurse"}
_PERSON_TOKENS |= {"driver", "seller", "buyer", "author", "contact", "technician", "officer"}
_PERSON_TOKENS |= {"salesperson", "assignee", "assigned"}
_PERSON_TOKENS |= {"surname", "firstname", "lastname", "fullname", "username", "login"}
_NAME_PART_TOKENS = {"name", "first", "last", "full", "given", "family", "sales", "account", "to"}
_PHONE_TOKENS = {"phone", "telephone", "tel", "mobile", "msisdn", "fax", "ssn"}
QUANTITY_TOKENS = {"count", "n", "num", "number", "amount", "price", "cost", "days", "age", "qty"}
CLASS_TOKENS = {"class", "label", "code", "type", "category", "status", "segment", "id", "group"}
CLASS_TOKENS |= {"band", "tier", "bucket"}
TIME_TOKENS = {"time", "timestamp", "ts", "epoch", "date", "at"}
_BIRTH_DATE = re.compile(r"birth|\bdob\b|\bborn\b|geburt|gebo|naiss|\bnaci|\bnasc")


def tokenize_name(name: str) -> list[str]:
    """`customerID`, `Customer id` and `customerid` all give ["customer", "id"]."""
    tokens = [token.lower() for token in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]
    if tokens and tokens[-1].endswith("id") and tokens[-1][:-2] in ENTITY_TOKENS | _RECORD_TOKENS:
        return [*tokens[:-1], tokens[-1][:-2], "id"]
    return tokens


def has_token(name: str, tokens: set[str]) -> bool:
    return not tokens.isdisjoint(tokenize_name(name))


def is_id_name(name: str) -> bool:
    tokens = tokenize_name(name) or [""]
    has_id_token = tokens[-1] in _ID_TOKENS or tokens[0] in ("id", "unnamed") or tokens == ["row"]
    return has_id_token or name.lower().endswith(ID_SUFFIXES)


def is_code_name(name: str) -> bool:
    return not _CODE_TOKENS.isdisjoint(tokenize_name(name)[-1:])


def is_entity_name(name: str) -> bool:
    """True for `sensor`, but not for `sensor_17`, which is a measurement."""
    return name.strip().lower() in ENTITY_TOKENS


def is_catalog_name(name: str) -> bool:
    return has_token(name, _CATALOG_TOKENS)


def is_calendar_name(name: str) -> bool:
    return has_token(name, _CALENDAR_TOKENS)


def is_person_name(name: str) -> bool:
    """True for `agent`, `last_name` and `sales rep`, but not for `customer_type`."""
    has_no_other_token = set(tokenize_name(name)) <= _PERSON_TOKENS | _NAME_PART_TOKENS
    return has_no_other_token and has_token(name, _PERSON_TOKENS | {"name"})


def mentions_person(name: str) -> bool:
    return has_token(name, _PERSON_TOKENS)


def is_phone_name(name: str) -> bool:
    return has_token(name, _PHONE_TOKENS)


def is_birth_date_name(name: str) -> bool:
    return bool(_BIRTH_DATE.search(" ".join(tokenize_name(name))))
