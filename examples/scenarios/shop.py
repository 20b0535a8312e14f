"""The shop's orders, in SQLite, and the tools that work on them."""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

OrderId = Annotated[str, Field(pattern=r"^ORD-\d+$", description="Such as ORD-88213.")]

ORDERS = [
    ("ORD-88213", "Lisbon", "shipped", 4200),
    ("ORD-88214", "Oslo", "packing", 1850),
    ("ORD-88215", "Lisbon", "delivered", 9900),
    ("ORD-88216", "Kyōto", "delivered", 3100),
    ("ORD-88217", "Oslo", "cancelled", 700),
    ("ORD-88218", "Kyōto", "shipped", 5600),
]
READING = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION)


class Shop:
    """Each tool opens a connection of its own, since parallel calls run on several threads."""

    def __init__(self, database: Path) -> None:
        self.database = database
        with closing(sqlite3.connect(database)) as db, db:
            db.execute(
                "CREATE TABLE orders (id TEXT PRIMARY KEY, city TEXT, status TEXT, cents INT)"
            )
            db.executemany("INSERT INTO orders VALUES (?, ?, ?, ?)", ORDERS)

    def get_order_status(self, order_id: OrderId) -> str:
        """Look up the status of one order."""
        with closing(sqlite3.connect(self.database)) as db:
            row = db.execute("SELECT status FROM orders WHERE id = ?", [order_id]).fetchone()
        if row is None:
            raise LookupError(f"There is no order {order_id}.")
        return row[0]

    def delete_order(self, order_id: OrderId) -> str:
        """Delete an order. This cannot be undone."""
        with closing(sqlite3.connect(self.database)) as db, db:
            if not db.execute("DELETE FROM orders WHERE id = ?", [order_id]).rowcount:
                raise LookupError(f"There is no order {order_id}.")
        return f"Deleted {order_id}."

    def run_sql(self, query: str) -> list[dict[str, Any]]:
        """Run one read-only SQLite query on the table orders(id, city, status, cents)."""
        with closing(sqlite3.connect(self.database)) as db:
            # SQLite decides what a query does. Looking for "SELECT" in its text would not hold.
            db.set_authorizer(
                lambda action, *_: sqlite3.SQLITE_OK if action in READING else sqlite3.SQLITE_DENY
            )
            db.row_factory = sqlite3.Row
            return [dict(row) for row in db.execute(query)]
