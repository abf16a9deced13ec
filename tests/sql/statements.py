from headend.sql.errors import DatabaseDownError


def run(statement):
    """Work for `Database.read` or `write` that returns the statement's first value."""
    return lambda sql: (result := sql.exec_driver_sql(statement)).returns_rows and result.scalar()


async def answers(database):
    try:
        return await database.write(run("SELECT 1"))
    except DatabaseDownError:
        return False
