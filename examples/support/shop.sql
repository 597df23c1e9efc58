-- The shop as it opens. Everything in it is made up.
begin immediate;

create table if not exists customers (id text primary key, email text not null, postcode text not null);
insert or ignore into customers values
    ('ana', 'ana@example.com', '1011'),
    ('bo', 'bo@example.com', '2022');

create table if not exists payment_methods (id text primary key, name text not null);
insert or ignore into payment_methods values
    ('pm-1', 'the card ending 4242'),
    ('pm-2', 'the gift card'),
    ('pm-3', 'the card ending 1881');

create table if not exists items (id text primary key, product text not null, name text not null, stock integer not null);
insert or ignore into items values
    ('teapot-blue', 'teapot', 'blue teapot', 4),
    ('teapot-green', 'teapot', 'green teapot', 1),
    ('teapot-red', 'teapot', 'red teapot', 0),
    ('lamp-brass', 'lamp', 'brass lamp', 2),
    ('lamp-steel', 'lamp', 'steel lamp', 3),
    ('armchair-grey', 'armchair', 'grey armchair', 1),
    ('rug-wool', 'rug', 'wool rug', 5);

create table if not exists orders (id integer primary key, customer text not null, item text not null,
                                   cents integer not null, paid_with text not null, status text not null);
insert or ignore into orders values
    (7, 'ana', 'teapot-blue', 1663, 'pm-1', 'delivered'),
    (8, 'ana', 'lamp-brass', 4500, 'pm-2', 'pending'),
    (9, 'ana', 'armchair-grey', 42000, 'pm-1', 'delivered'),
    (10, 'ana', 'rug-wool', 18000, 'pm-1', 'pending'),
    (11, 'ana', 'lamp-steel', 4500, 'pm-1', 'shipped'),
    (12, 'bo', 'teapot-blue', 1663, 'pm-3', 'delivered'),
    (13, 'bo', 'rug-wool', 18000, 'pm-3', 'pending');

create table if not exists refunds (order_id integer primary key, run text not null, paid_to text not null,
                                    cents integer not null);

pragma user_version = 1;
commit;
