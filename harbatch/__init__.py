from harbatch import privacy
