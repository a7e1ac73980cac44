/* All its work is in early.c. */
int main(void)
{
    return 0;
}
