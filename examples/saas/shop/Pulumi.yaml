name: shop
description: One customer's shop in one region
runtime: nodejs
