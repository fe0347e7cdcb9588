def build_rss(*entries):
    items = ("".join(f"<{name}>{value}</{name}>" for name, value in entry.items()) for entry in entries)
    body = "".join(f"<item>{item}</item>" for item in items)
    return (
        f'<?xml version="1.0"?><rss version="2.0"><channel><title>News</title>{body}</channel></rss>'.encode()
    )


def build_posts(*numbers, **more):
    return [{"title": f"Post {n}", "link": f"https://example.com/{n}"} | more for n in numbers]
