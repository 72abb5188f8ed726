"""A release of `orders` with a bug: it expects a coupon, and half of the orders have none."""

from replica import app

# isort: split
from flask import g, request


@app.before_request
def read_coupon() -> None:
    if request.endpoint == "place_order":
        g.coupon = request.get_json()["coupon"]
